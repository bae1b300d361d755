package rebuild

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
	"github.com/tfrun/tfrun/runner/replay/internal/mask"
	"github.com/tfrun/tfrun/runner/spec"
)

// meshContainers work only within a service mesh.
var meshContainers = []string{"istio-init", "istio-validation", "istio-proxy", "linkerd-init", "linkerd-proxy"}

// clusterContainer also covers the one that waits for the master, which tfrun does by itself.
func clusterContainer(c corev1.Container) bool {
	return c.Name == "init-pytorch" || slices.Contains(meshContainers, c.Name)
}

// clean takes out of a pod what only a cluster has a use for.
func (j *Job) clean(pod *corev1.PodSpec) {
	for _, c := range containersOf(pod) {
		if slices.Contains(meshContainers, c.Name) {
			j.note("the container %s is left out, since there is no service mesh here", c.Name)
		}
	}
	pod.InitContainers = slices.DeleteFunc(pod.InitContainers, clusterContainer)
	pod.Containers = slices.DeleteFunc(pod.Containers, clusterContainer)
	pod.EphemeralContainers, pod.RestartPolicy, pod.NodeName, pod.SchedulerName = nil, "", "", ""
	pod.ServiceAccountName, pod.DeprecatedServiceAccount, pod.DNSPolicy, pod.EnableServiceLinks = "", "", "", nil
	pod.Priority, pod.PriorityClassName, pod.PreemptionPolicy = nil, "", nil
	pod.Tolerations = slices.DeleteFunc(pod.Tolerations, func(t corev1.Toleration) bool { return strings.HasPrefix(t.Key, "node.kubernetes.io/") })
	// The API server's default, which would make every stop after the verdict that slow.
	if grace := pod.TerminationGracePeriodSeconds; grace != nil && *grace == corev1.DefaultTerminationGracePeriodSeconds {
		pod.TerminationGracePeriodSeconds = nil
	}
	mounted := map[string]bool{}
	for _, c := range containersOf(pod) {
		c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.MountPath == "/var/run/secrets/kubernetes.io/serviceaccount"
		})
		for _, mount := range c.VolumeMounts {
			mounted[mount.Name] = true
		}
	}
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return !mounted[v.Name] })
}

const credentialsSecret = "replay-credentials"

// takeCredentials moves variables that look like credentials into a Secret, which keeps them out of the store and the artifacts.
func (j *Job) takeCredentials() {
	keys := map[string]map[string]string{} // by name, then by value
	for _, c := range containers(j.Job) {
		for i, v := range c.Env {
			// A Secret's value is not expanded.
			if !mask.Credential(v.Name, v.Value) || strings.Contains(v.Value, "$(") {
				continue
			}
			name, value := keyFor(v.Name), strings.ReplaceAll(v.Value, "$$", "$")
			if keys[name] == nil {
				keys[name] = map[string]string{value: name}
			} else if keys[name][value] == "" {
				keys[name][value] = fmt.Sprintf("%s.%d", name, len(keys[name])+1)
			}
			key := keys[name][value]
			j.credentials[key] = value
			c.Env[i] = corev1.EnvVar{Name: v.Name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: credentialsSecret}, Key: key,
			}}}
		}
	}
}

func keyFor(variable string) string {
	return strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' || r >= 'A' && r <= 'Z' || r >= 'a' && r <= 'z' {
			return r
		}
		return '_'
	}, variable)
}

// Credentials writes the Secret that the job's credentials were moved to, or nothing if it had none. Each value passes through hide.
func (j *Job) Credentials(hide func(string) string) ([]byte, error) {
	if len(j.credentials) == 0 {
		return nil, nil
	}
	return document.WriteYAML(j.companion("Secret", credentialsSecret, "stringData", j.credentials, hide))
}

// harmlessCapabilities are a container's by default, or reach no further than it.
var harmlessCapabilities = strings.Fields(`AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW
	SETFCAP SETGID SETPCAP SETUID SYS_CHROOT IPC_LOCK SYS_NICE SYS_PTRACE SYS_RESOURCE`)

// HostAccess lists the fields by which the dump's job reaches outside its containers.
// Final is that job after the overrides, which may have replaced its mounts and added their own.
func (j *Job) HostAccess(final *spec.Job) (fields []string) {
	dumped := map[string]bool{}
	for _, role := range j.Roles {
		for _, v := range role.Template.Spec.Volumes {
			if v.HostPath != nil {
				dumped[v.Name+":"+v.HostPath.Path] = true
			}
		}
	}
	for _, role := range final.Roles {
		pod := &role.Template.Spec
		flag := func(set bool, format string, args ...any) {
			if set {
				fields = append(fields, final.PodField(role.Name)+"."+fmt.Sprintf(format, args...))
			}
		}
		flag(pod.HostNetwork, "hostNetwork")
		flag(pod.HostPID, "hostPID")
		flag(pod.HostIPC, "hostIPC")
		flag(pod.SecurityContext != nil && unconfined(pod.SecurityContext.SeccompProfile), "securityContext.seccompProfile")
		for _, v := range pod.Volumes {
			if v.HostPath != nil {
				flag(dumped[v.Name+":"+v.HostPath.Path], "volumes[%s].hostPath: %s", v.Name, v.HostPath.Path)
			}
		}
		for _, c := range containersOf(pod) {
			security := c.SecurityContext
			if security == nil {
				continue
			}
			flag(security.Privileged != nil && *security.Privileged, "containers[%s].securityContext.privileged", c.Name)
			flag(unconfined(security.SeccompProfile), "containers[%s].securityContext.seccompProfile", c.Name)
			if security.Capabilities != nil {
				for _, name := range security.Capabilities.Add {
					harmless := slices.Contains(harmlessCapabilities, strings.TrimPrefix(strings.ToUpper(string(name)), "CAP_"))
					flag(!harmless, "containers[%s].securityContext.capabilities.add: %s", c.Name, name)
				}
			}
		}
	}
	return fields
}

func unconfined(profile *corev1.SeccompProfile) bool {
	return profile != nil && profile.Type != corev1.SeccompProfileTypeRuntimeDefault
}
