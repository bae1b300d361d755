package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tfrun/tfrun/runner/internal/supervisor"
	"github.com/tfrun/tfrun/runner/spec"
	"github.com/tfrun/tfrun/scheduler"
)

func TestJob(t *testing.T) {
	desk := scheduler.Resources{"cpu": 2000, "memory": 8 << 30}
	for _, c := range []struct {
		name, limits string
		gpus         int
		want         string
		share        int
	}{
		{"what fits is left alone", "cpu: 100m, memory: 1Gi", 0, "cpu=100m/100m memory=1Gi/1Gi", 1},
		{"only CPU is short", "cpu: 8, memory: 1Gi", 0, "cpu=500m/8 memory=1Gi/1Gi", 1},
		{"only memory is short", "cpu: 100m, memory: 64Gi", 0, "cpu=100m/100m memory=2Gi/0", 1},
		{"no GPUs", "nvidia.com/gpu: 8, rdma/hca: 1", 0, "", 1},
		{"fewer GPUs each, then shared", "nvidia.com/gpu: 8", 2, "nvidia.com/gpu=1/1", 2},
		{"shared", "nvidia.com/gpu: 1", 3, "nvidia.com/gpu=1/1", 2},
		{"fewer GPUs each, rather than shared", "nvidia.com/gpu: 4", 8, "nvidia.com/gpu=2/2", 1},
		{"very many that are only declared", "nvidia.com/gpu: 4G", 4e9, "nvidia.com/gpu=1G/1G", 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			text := "---\n{apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: j}, spec: {tfReplicaSpecs: {Worker: {replicas: 4, " +
				"template: {spec: {containers: [{name: tensorflow, image: i, resources: {limits: {" + c.limits + "}}}]}}}}}}"
			input, err := spec.Load([]spec.File{{Name: "job.yaml", Data: []byte(text)}}, spec.Options{})
			if err != nil {
				t.Fatal(err)
			}
			node := scheduler.Node{Name: "local", Capacity: maps.Clone(desk)}
			node.Capacity[scheduler.GPU] = int64(c.gpus)
			for i := range min(c.gpus, 8) {
				node.GPUs = append(node.GPUs, fmt.Sprint("GPU-", i))
			}
			fits := func(job *spec.Job, share int) bool {
				setup := supervisor.Setup{Job: job, Nodes: []scheduler.Node{node}}
				setup.Local.GPUShare = share
				return scheduler.Schedule(nil, []scheduler.Gang{setup.Gang("1")})["1"].Placement != nil
			}

			before := describe(input.Job)
			result := Job(input.Job, []scheduler.Node{node}, fits)
			if got := describe(result.Job); got != c.want || result.GPUShare != c.share || !fits(result.Job, result.GPUShare) {
				t.Errorf("got %q shared by %d, want %q by %d", got, result.GPUShare, c.want, c.share)
			}
			if changed := before != c.want || c.share > 1; changed != (len(result.Notes) > 0) || describe(input.Job) != before {
				t.Errorf("notes %v; the input is now %s", result.Notes, describe(input.Job))
			}
		})
	}
}

// describe gives name=request/limit for each resource.
func describe(job *spec.Job) string {
	resources := job.Roles[0].Template.Spec.Containers[0].Resources
	var words []string
	for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
		request, limit := resources.Requests[name], resources.Limits[name]
		words = append(words, fmt.Sprintf("%s=%s/%s", name, &request, &limit))
	}
	return strings.Join(words, " ")
}
