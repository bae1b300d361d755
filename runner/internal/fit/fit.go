// Package fit shrinks a cluster-sized job until it fits the machines at hand. It is pure.
package fit

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/scheduler"
)

// Result is a job that has been fitted.
type Result struct {
	Job *spec.Job
	// GPUShare is how many replicas may have the same card.
	GPUShare int
	Notes    []spec.Note
}

// Oracle reports whether a job can be placed on the empty nodes.
type Oracle func(job *spec.Job, gpuShare int) bool

// Job changes as little as it can: GPUs first, then memory, then CPU, each only
// if it stands in the way. What no shrinking mends, such as a selector that
// matches no node, leaves the job as it is.
func Job(job *spec.Job, nodes []scheduler.Node, fits Oracle) Result {
	if fits(job, 1) {
		return Result{Job: job, GPUShare: 1}
	}
	memory, cpu := corev1.ResourceMemory, corev1.ResourceCPU
	bare := func(j *spec.Job) *spec.Job { return scaled(scaled(j, cpu, 0), memory, 0) }
	shrunk, share := job, 1
	if !fits(bare(job), share) {
		shrunk, share = fewerDevices(job, nodes, func(j *spec.Job, share int) bool { return fits(bare(j), share) })
	}
	if shrunk == nil {
		return Result{Job: job, GPUShare: 1}
	}
	shrunk = shrink(shrunk, memory, func(j *spec.Job) bool { return fits(scaled(j, cpu, 0), share) })
	shrunk = shrink(shrunk, cpu, func(j *spec.Job) bool { return fits(j, share) })

	notes := changes(job, shrunk)
	if share > 1 {
		notes = append(notes, spec.Note{
			Field: string(spec.ResourceGPU), Treatment: spec.Changed,
			Message: fmt.Sprintf("--fit lets up to %d replicas share each GPU, and turns on memory growth so that they can", share),
		})
	}
	return Result{Job: shrunk, GPUShare: share, Notes: notes}
}

// fewerDevices gives each container fewer GPUs, down to one, and only then
// shares them. With no GPUs at all, it drops them. It returns nil if nothing helps.
func fewerDevices(job *spec.Job, nodes []scheduler.Node, fits Oracle) (*spec.Job, int) {
	largest := scheduler.Resources{}
	for _, node := range nodes {
		for name, amount := range node.Capacity {
			largest[name] = max(largest[name], amount)
		}
	}
	// Other devices are kept where they fit. They can't be shared.
	for _, others := range []scheduler.Resources{largest, nil} {
		// A node list may declare any number of GPUs.
		most := sort.Search(int(largest[scheduler.GPU]), func(i int) bool { return !fits(withDevices(job, int64(i+1), others), 1) })
		if most > 0 {
			return withDevices(job, int64(most), others), 1
		}
		fewest, replicas := withDevices(job, min(largest[scheduler.GPU], 1), others), len(job.Replicas())
		if i := sort.Search(replicas, func(i int) bool { return fits(fewest, i+1) }); i < replicas {
			return fewest, i + 1
		}
	}
	if none := withDevices(job, 0, nil); fits(none, 1) {
		return none, 1
	}
	return nil, 1
}

// withDevices is a copy in which no container has more than so many of each device.
func withDevices(job *spec.Job, gpus int64, others scheduler.Resources) *spec.Job {
	job = job.DeepCopy()
	for i := range job.Roles {
		for _, c := range containers(&job.Roles[i]) {
			for name, amount := range c.Resources.Limits {
				most := others[string(name)]
				if name == spec.ResourceGPU {
					most = gpus
				}
				if strings.Contains(string(name), "/") && amount.Value() > most {
					set(c.Resources.Limits, name, most)
					set(c.Resources.Requests, name, most)
				}
			}
		}
	}
	return job
}

// steps is how finely requests are scaled.
const steps = 1 << 24

// shrink scales one resource's requests by the largest factor that fits.
func shrink(job *spec.Job, name corev1.ResourceName, fits func(*spec.Job) bool) *spec.Job {
	if fits(job) {
		return job
	}
	tooMuch := sort.Search(steps, func(step int) bool { return !fits(scaled(job, name, float64(step+1)/steps)) })
	return scaled(job, name, float64(tooMuch)/steps)
}

// scaled is a copy with smaller requests. A memory limit goes, since a replica
// may well need less than the cluster gave it, and the limit would promise memory that isn't there.
func scaled(job *spec.Job, name corev1.ResourceName, factor float64) *spec.Job {
	job = job.DeepCopy()
	for i := range job.Roles {
		for _, c := range containers(&job.Roles[i]) {
			request, asked := c.Resources.Requests[name]
			if !asked {
				continue
			}
			if name == corev1.ResourceCPU {
				c.Resources.Requests[name] = *resource.NewMilliQuantity(int64(float64(request.MilliValue())*factor), resource.DecimalSI)
				continue
			}
			c.Resources.Requests[name] = *resource.NewQuantity(int64(float64(request.Value())*factor)>>20<<20, resource.BinarySI)
			delete(c.Resources.Limits, name)
		}
	}
	return job
}

func set(list corev1.ResourceList, name corev1.ResourceName, count int64) {
	if count == 0 {
		delete(list, name)
	} else if list != nil {
		list[name] = *resource.NewQuantity(count, resource.DecimalSI)
	}
}

// container is anything in a pod that has resources, with its path in the pod's spec.
type container struct {
	Resources *corev1.ResourceRequirements
	path      string
}

func containers(role *spec.Role) []container {
	pod := &role.Template.Spec
	var all []container
	for i := range pod.Containers {
		all = append(all, container{Resources: &pod.Containers[i].Resources, path: fmt.Sprintf("containers[%d].resources", i)})
	}
	for i := range pod.InitContainers {
		all = append(all, container{Resources: &pod.InitContainers[i].Resources, path: fmt.Sprintf("initContainers[%d].resources", i)})
	}
	if pod.Resources != nil {
		all = append(all, container{Resources: pod.Resources, path: "resources"})
	}
	return all
}

// changes has a note for each request and limit that differs.
func changes(before, after *spec.Job) []spec.Note {
	var notes []spec.Note
	compare := func(path string, old, now corev1.ResourceList) {
		for _, name := range slices.Sorted(maps.Keys(old)) {
			was, message := old[name], ""
			if is, kept := now[name]; !kept {
				message = fmt.Sprintf("--fit drops it (it was %s)", &was)
			} else if !is.Equal(was) {
				message = fmt.Sprintf("--fit lowers it from %s to %s", &was, &is)
			} else {
				continue
			}
			notes = append(notes, spec.Note{Field: path + "." + string(name), Treatment: spec.Changed, Message: message})
		}
	}
	for i := range before.Roles {
		fitted := containers(&after.Roles[i])
		for j, c := range containers(&before.Roles[i]) {
			path := before.PodField(before.Roles[i].Name) + "." + c.path
			compare(path+".requests", c.Resources.Requests, fitted[j].Resources.Requests)
			compare(path+".limits", c.Resources.Limits, fitted[j].Resources.Limits)
		}
	}
	return notes
}
