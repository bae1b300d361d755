package spec

import (
	"math"
	"net/netip"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// checkPod refuses what the operator's webhook would, and what the API server would refuse in the pod.
func (r *reader) checkPod(t traits, pod *corev1.PodSpec, at *place) {
	known := r.checkVolumes(pod, at.Key("volumes"))
	names := map[string]*place{}
	for i := range pod.InitContainers {
		c, containerAt := &pod.InitContainers[i], at.Key("initContainers").Index(i)
		r.checkContainer(c, containerAt, names, known)
		r.checkInitContainer(c, containerAt)
	}
	for i := range pod.Containers {
		c, containerAt := &pod.Containers[i], at.Key("containers").Index(i)
		r.checkContainer(c, containerAt, names, known)
		if c.RestartPolicy != nil {
			r.warn(containerAt.Key("restartPolicy"), Ignored, "only an init container's is used; set the role's restartPolicy")
		}
	}
	r.checkMainContainer(t, pod.Containers, at)
	if len(pod.EphemeralContainers) > 0 {
		r.refuse(at.Key("ephemeralContainers"), "can't be set when a pod is created; remove it")
	}
	r.checkPodResources(pod, at)
	r.checkSeconds(at.Key("terminationGracePeriodSeconds"), pod.TerminationGracePeriodSeconds)
	r.checkPodNetwork(pod, at)
	r.checkPodSecurity(pod.SecurityContext, at.Key("securityContext"))
	r.checkPlacement(pod, at)
}

func (r *reader) checkMainContainer(t traits, containers []corev1.Container, pod *place) {
	at := pod.Key("containers")
	if len(containers) == 0 {
		r.require(at, "add a container named %q", t.container)
		return
	}
	main := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == t.container })
	for i, c := range containers {
		if main < 0 && c.Name == "" {
			return // It has been reported, and may be the one.
		}
		if main >= 0 && i != main {
			r.warn(at.Index(i), Changed, "tfrun judges a replica by its %q container, but a cluster waits for this one too, for ever if it never exits; "+
				"make a sidecar an init container with restartPolicy: Always", t.container)
		}
	}
	if main < 0 {
		r.refuse(at, "has no container named %q, which every %s needs; rename the one that trains", t.container, t.name)
	}
}

func (r *reader) checkPodNetwork(pod *corev1.PodSpec, at *place) {
	oneOf(r, at.Key("dnsPolicy"), pod.DNSPolicy, corev1.DNSClusterFirst, corev1.DNSClusterFirstWithHostNet, corev1.DNSDefault, corev1.DNSNone)
	if pod.Hostname != "" {
		r.checkName(at.Key("hostname"), pod.Hostname, dnsLabel)
	}
	if pod.Subdomain != "" {
		r.checkName(at.Key("subdomain"), pod.Subdomain, dnsLabel)
	}
	for i, alias := range pod.HostAliases {
		aliasAt := at.Key("hostAliases").Index(i)
		if address, err := netip.ParseAddr(alias.IP); err != nil || address.Zone() != "" {
			r.refuse(aliasAt.Key("ip"), "%s is not an IP address; write it like 10.0.0.1", quote(alias.IP))
		}
		for j, name := range alias.Hostnames {
			r.checkName(aliasAt.Key("hostnames").Index(j), name, dnsName)
		}
	}
}

func (r *reader) checkPodSecurity(s *corev1.PodSecurityContext, at *place) {
	if s == nil {
		return
	}
	r.checkID(at.Key("runAsUser"), s.RunAsUser)
	r.checkID(at.Key("runAsGroup"), s.RunAsGroup)
	r.checkID(at.Key("fsGroup"), s.FSGroup)
	for i := range s.SupplementalGroups {
		r.checkID(at.Key("supplementalGroups").Index(i), &s.SupplementalGroups[i])
	}
	names := map[string]*place{}
	for i, sysctl := range s.Sysctls {
		nameAt := at.Key("sysctls").Index(i).Key("name")
		r.checkName(nameAt, sysctl.Name, sysctlName)
		r.checkUnique(nameAt, sysctl.Name, names)
	}
	r.checkSeccomp(s.SeccompProfile, at.Key("seccompProfile"))
}

func (r *reader) checkID(at *place, id *int64) {
	if id != nil && (*id < 0 || *id > math.MaxInt32) {
		r.refuse(at, "%d is not a user or group id; use 0 to %d", *id, math.MaxInt32)
	}
}

func (r *reader) checkSeccomp(profile *corev1.SeccompProfile, at *place) {
	if profile == nil {
		return
	}
	if profile.Type == "" {
		r.require(at.Key("type"), "use RuntimeDefault, Unconfined or Localhost")
	}
	oneOf(r, at.Key("type"), profile.Type, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined, corev1.SeccompProfileTypeLocalhost)
	if profile.Type == corev1.SeccompProfileTypeLocalhost {
		r.inform(at, Ignored, "a Localhost profile is a file of the cluster's nodes; the engine's default profile applies")
	}
}

// setPointers names the pointer fields of a struct that aren't nil. Kubernetes writes its alternatives so.
func setPointers(union any) []string {
	v := reflect.ValueOf(union)
	var names []string
	for name, index := range document.Fields(v.Type()) {
		if field := v.FieldByIndex(index); field.Kind() == reflect.Pointer && !field.IsNil() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// checkOneSet checks that exactly one of a struct's alternatives is given.
func (r *reader) checkOneSet(at *place, union any, choices string) {
	if set := setPointers(union); len(set) != 1 && !at.Damaged() {
		r.refuse(at, "has %d of %s; give exactly one", len(set), choices)
	}
}
