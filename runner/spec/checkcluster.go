package spec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// checkCluster tells of what runs here, but would hang or act differently on a cluster.
func (r *reader) checkCluster(job *Job, spec *place, roles rolePlaces) {
	total := len(job.Replicas())
	if s := job.Cluster.SchedulingPolicy; s != nil && s.MinAvailable != nil && int(*s.MinAvailable) > total {
		r.warn(spec.Key("runPolicy", "schedulingPolicy", "minAvailable"), Ignored,
			"is more than the job's %d replicas, so a gang scheduler would never start it; lower it", total)
	}
	for _, role := range job.Roles {
		at, pod := roles[role.Name], &role.Template.Spec
		if role.Restart == RestartExitCode && job.BackoffLimit != nil && *job.BackoffLimit > 0 {
			r.inform(at.Key("restartPolicy"), Changed, "tfrun counts ExitCode's restarts against backoffLimit, but a cluster retries without limit")
		}
		if pod.HostNetwork && total > 1 && pod.DNSPolicy != corev1.DNSClusterFirstWithHostNet && pod.DNSPolicy != corev1.DNSNone {
			r.warn(at.Key("template", "spec", "hostNetwork"), Changed,
				"peers' names resolve here, but on a cluster they don't; add dnsPolicy: %s", corev1.DNSClusterFirstWithHostNet)
		}
		if role.Replicas > 0 {
			r.checkShadowedEnv(job, &role, at.Key("template", "spec", "containers"))
		}
	}
}

// checkShadowedEnv notes the user's variables that the operator's replace.
func (r *reader) checkShadowedEnv(job *Job, role *Role, containers *place) {
	for i, c := range role.Template.Spec.Containers {
		if len(c.Env) == 0 || c.Name != job.MainContainer() {
			continue
		}
		injected := job.kind().env(job, Replica{Role: role.Name}, c.Name, peers{job: job})
		for j, own := range c.Env {
			if slices.ContainsFunc(injected, func(v corev1.EnvVar) bool { return v.Name == own.Name && v.Value != own.Value }) {
				r.inform(containers.Index(i).Key("env").Index(j), Ignored, "the operator sets %s too, and its value wins, as on a cluster", own.Name)
			}
		}
	}
}
