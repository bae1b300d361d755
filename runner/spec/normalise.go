package spec

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// normalise applies every default, so that equal jobs are equal values. Doing it again changes nothing.
func (j *Job) normalise() {
	if len(j.Annotations) == 0 {
		j.Annotations = nil
	}
	if !j.kind().traits().exactRoles || !slices.ContainsFunc(j.Roles, func(r Role) bool { return !j.knows(r.Name) }) {
		j.APIVersion = ""
	}
	dropDefault(&j.NprocPerNode, nprocAuto)
	if j.Elastic != nil {
		j.Elastic.normalise(j)
	}
	dropDefault(&j.Cluster.CleanPodPolicy, cleanNone)
	dropDefault(&j.Cluster.ManagedBy, managedByOperator)
	if dropEmpty(&j.Cluster.SchedulingPolicy); j.Cluster.SchedulingPolicy != nil {
		canonicalResources(j.Cluster.SchedulingPolicy.MinResources)
	}
	for i := range j.Roles {
		normaliseTemplate(j.kind().traits(), &j.Roles[i].Template)
	}
}

// normaliseTemplate fills in the defaults of the fields that tfrun acts on, and
// clears the other fields where they only repeat a default. The grace period
// stays as it is, because a job that sets none is stopped sooner after its verdict.
func normaliseTemplate(t traits, template *corev1.PodTemplateSpec) {
	template.ObjectMeta = metav1.ObjectMeta{Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers}
	pod := &template.Spec
	pod.RestartPolicy = ""
	pod.ServiceAccountName, pod.DeprecatedServiceAccount = cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount), ""
	dropDefault(&pod.DNSPolicy, corev1.DNSClusterFirst)
	dropDefault(&pod.SchedulerName, corev1.DefaultSchedulerName)
	dropValue(&pod.EnableServiceLinks, true)
	dropValue(&pod.HostUsers, true)
	dropValue(&pod.PreemptionPolicy, corev1.PreemptLowerPriority)
	dropEmpty(&pod.ShareProcessNamespace)
	dropEmpty(&pod.SetHostnameAsFQDN)
	for i := range pod.Tolerations {
		dropDefault(&pod.Tolerations[i].Operator, corev1.TolerationOpEqual)
	}
	if pod.SecurityContext != nil {
		dropEmpty(&pod.SecurityContext.RunAsNonRoot)
	}
	dropEmpty(&pod.SecurityContext)
	dropEmpty(&pod.Affinity)
	dropEmpty(&pod.DNSConfig)

	for i := range pod.InitContainers {
		normaliseContainer(&pod.InitContainers[i])
	}
	for i := range pod.Containers {
		c := &pod.Containers[i]
		if c.Name == t.container && !slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name == t.portName }) {
			c.Ports = append(c.Ports, corev1.ContainerPort{Name: t.portName, ContainerPort: t.port})
		}
		normaliseContainer(c)
	}
	for i := range pod.Volumes {
		normaliseVolume(&pod.Volumes[i].VolumeSource)
	}
	for _, u := range usesIn(pod, document.Root(&document.Node{})) {
		dropEmpty(u.optional)
	}
	canonicalResources(pod.Overhead)
	if dropEmpty(&pod.Resources); pod.Resources != nil {
		// A pod's own request defaults to its containers' total, and only then to its limit.
		total := podresource.AggregateContainerRequests(&corev1.Pod{Spec: *pod}, podresource.PodResourcesOptions{})
		normaliseResources(pod.Resources, total)
	}
}

func normaliseContainer(c *corev1.Container) {
	c.ImagePullPolicy = cmp.Or(c.ImagePullPolicy, defaultPullPolicy(c.Image))
	c.TerminationMessagePath = cmp.Or(c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	c.TerminationMessagePolicy = cmp.Or(c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	for i := range c.Ports {
		c.Ports[i].Protocol = cmp.Or(c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for i := range c.Env {
		if dropEmpty(&c.Env[i].ValueFrom); c.Env[i].ValueFrom != nil {
			normaliseFieldRefs(c.Env[i].ValueFrom.FieldRef, c.Env[i].ValueFrom.ResourceFieldRef)
		}
	}
	for i := range c.VolumeMounts {
		dropValue(&c.VolumeMounts[i].MountPropagation, corev1.MountPropagationNone)
	}
	normaliseResources(&c.Resources, nil)
	for _, probe := range []*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		normaliseProbe(probe)
	}
	if dropEmpty(&c.Lifecycle); c.Lifecycle != nil {
		for _, hook := range []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop} {
			if hook != nil {
				normaliseHTTPGet(hook.HTTPGet)
			}
		}
	}
	if s := c.SecurityContext; s != nil {
		dropEmpty(&s.Capabilities)
		dropEmpty(&s.Privileged)
		dropEmpty(&s.ReadOnlyRootFilesystem)
		dropValue(&s.ProcMount, corev1.DefaultProcMount)
	}
	dropEmpty(&c.SecurityContext)
}

func defaultPullPolicy(image string) corev1.PullPolicy {
	if named, ok := parseImage(image); ok {
		if tagged, ok := reference.TagNameOnly(named).(reference.Tagged); ok && tagged.Tag() == "latest" {
			return corev1.PullAlways
		}
	}
	return corev1.PullIfNotPresent
}

// normaliseResources gives each limit a request: the one in preferred, else the limit itself.
func normaliseResources(resources *corev1.ResourceRequirements, preferred corev1.ResourceList) {
	for name, amount := range resources.Limits {
		if _, ok := resources.Requests[name]; ok {
			continue
		}
		if resources.Requests == nil {
			resources.Requests = corev1.ResourceList{}
		}
		if other, ok := preferred[name]; ok {
			amount = other
		}
		resources.Requests[name] = amount
	}
	canonicalResources(resources.Limits)
	canonicalResources(resources.Requests)
}

func normaliseFieldRefs(field *corev1.ObjectFieldSelector, resource *corev1.ResourceFieldSelector) {
	if field != nil {
		field.APIVersion = cmp.Or(field.APIVersion, "v1")
	}
	if resource != nil {
		if resource.Divisor.IsZero() {
			resource.Divisor.Set(1)
		}
		resource.Divisor = canonicalBytes(resource.Divisor)
	}
}

func normaliseProbe(probe *corev1.Probe) {
	if probe == nil {
		return
	}
	probe.TimeoutSeconds = cmp.Or(probe.TimeoutSeconds, 1)
	probe.PeriodSeconds = cmp.Or(probe.PeriodSeconds, 10)
	probe.SuccessThreshold = cmp.Or(probe.SuccessThreshold, 1)
	probe.FailureThreshold = cmp.Or(probe.FailureThreshold, 3)
	normaliseHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		dropEmpty(&probe.GRPC.Service)
	}
}

func normaliseHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		get.Path, get.Scheme = cmp.Or(get.Path, "/"), cmp.Or(get.Scheme, corev1.URISchemeHTTP)
	}
}

func normaliseVolume(v *corev1.VolumeSource) {
	defaultMode := func(mode **int32) { *mode = cmp.Or(*mode, new(corev1.ConfigMapVolumeSourceDefaultMode)) }
	switch {
	case *v == corev1.VolumeSource{}:
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil:
		*v.EmptyDir.SizeLimit = canonicalBytes(*v.EmptyDir.SizeLimit)
	case v.HostPath != nil:
		dropEmpty(&v.HostPath.Type)
	case v.ConfigMap != nil:
		defaultMode(&v.ConfigMap.DefaultMode)
	case v.Secret != nil:
		defaultMode(&v.Secret.DefaultMode)
	case v.DownwardAPI != nil:
		defaultMode(&v.DownwardAPI.DefaultMode)
		normaliseDownwardItems(v.DownwardAPI.Items)
	case v.Projected != nil:
		defaultMode(&v.Projected.DefaultMode)
		for _, source := range v.Projected.Sources {
			if source.DownwardAPI != nil {
				normaliseDownwardItems(source.DownwardAPI.Items)
			}
		}
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		resources := v.Ephemeral.VolumeClaimTemplate.Spec.Resources
		canonicalResources(resources.Requests)
		canonicalResources(resources.Limits)
	}
}

func normaliseDownwardItems(items []corev1.DownwardAPIVolumeFile) {
	for _, item := range items {
		normaliseFieldRefs(item.FieldRef, item.ResourceFieldRef)
	}
}

// dropEmpty is for fields where {} means the same as nothing.
func dropEmpty[T any](field **T) {
	if *field != nil && reflect.ValueOf(*field).Elem().IsZero() {
		*field = nil
	}
}

func dropDefault[T ~string](field *T, byDefault T) {
	if *field == byDefault {
		*field = ""
	}
}

func dropValue[T comparable](field **T, byDefault T) {
	if *field != nil && **field == byDefault {
		*field = nil
	}
}
