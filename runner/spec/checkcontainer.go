package spec

import (
	_ "crypto/sha256" // An image's digest parses only if its hash is linked in.
	_ "crypto/sha512"
	"path"
	"regexp"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// What the downward API can put into a variable.
var (
	envFieldPaths = []string{
		"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs",
	}
	envFieldSubscript = regexp.MustCompile(`^metadata\.(labels|annotations)\['[^']+'\]$`)
	envResource       = regexp.MustCompile(`^(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)$`)
)

func (r *reader) checkContainer(c *corev1.Container, at *place, names map[string]*place, known podNames) {
	r.checkName(at.Key("name"), c.Name, dnsLabel)
	r.checkUnique(at.Key("name"), c.Name, names)
	r.checkImage(c.Image, at.Key("image"))
	oneOf(r, at.Key("imagePullPolicy"), c.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	oneOf(r, at.Key("terminationMessagePolicy"), c.TerminationMessagePolicy, corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	r.checkPorts(c.Ports, at.Key("ports"))
	for i, variable := range c.Env {
		r.checkEnv(variable, at.Key("env").Index(i), known)
	}
	for i, source := range c.EnvFrom {
		r.checkEnvFrom(source, at.Key("envFrom").Index(i))
	}
	r.checkResources(&c.Resources, at.Key("resources"))
	r.checkMounts(c.VolumeMounts, at.Key("volumeMounts"), known)
	r.checkProbe(c.StartupProbe, at.Key("startupProbe"), true)
	r.checkProbe(c.LivenessProbe, at.Key("livenessProbe"), true)
	r.checkProbe(c.ReadinessProbe, at.Key("readinessProbe"), false)
	if c.Lifecycle != nil {
		r.checkHook(c.Lifecycle.PostStart, at.Key("lifecycle", "postStart"))
		r.checkHook(c.Lifecycle.PreStop, at.Key("lifecycle", "preStop"))
	}
	r.checkSecurity(c.SecurityContext, at.Key("securityContext"))
}

func (r *reader) checkInitContainer(c *corev1.Container, at *place) {
	policyAt := at.Key("restartPolicy")
	if c.RestartPolicy != nil {
		oneOf(r, policyAt, *c.RestartPolicy, corev1.ContainerRestartPolicyAlways)
	}
	if policyAt.Text() != "" || policyAt.Broken() {
		return
	}
	for _, key := range []string{"lifecycle", "startupProbe", "livenessProbe", "readinessProbe"} {
		if at.Key(key).Set() {
			r.refuse(at.Key(key), "is not allowed in an init container; remove it, or make this a sidecar with restartPolicy: Always")
		}
	}
}

func (r *reader) checkImage(image string, at *place) {
	if image == "" {
		r.require(at, "name the container's image")
	} else if !isImage(image) {
		r.refuse(at, "%s is not an image reference; write %s, or use --image", quote(image), imageAdvice)
	}
}

const imageAdvice = "[registry/]name[:tag][@digest], with the name in lower case and no spaces"

func isImage(image string) bool {
	_, ok := parseImage(image)
	return ok
}

// parseImage spares the parser, which is slow, any text that is far longer than a reference can be.
func parseImage(image string) (named reference.Named, ok bool) {
	if len(image) > 4096 {
		return nil, false
	}
	named, err := reference.ParseNormalizedNamed(image)
	return named, err == nil
}

func (r *reader) checkPorts(ports []corev1.ContainerPort, list *place) {
	names := map[string]*place{}
	for i, port := range ports {
		at := list.Index(i)
		if port.Name != "" {
			r.checkName(at.Key("name"), port.Name, portName)
			r.checkUnique(at.Key("name"), port.Name, names)
		}
		r.checkPort(at.Key("containerPort"), intstr.FromInt32(port.ContainerPort))
		if port.HostPort != 0 {
			r.checkPort(at.Key("hostPort"), intstr.FromInt32(port.HostPort))
		}
		oneOf(r, at.Key("protocol"), port.Protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
	}
}

func (r *reader) checkPort(at *place, port intstr.IntOrString) {
	switch {
	case port.Type == intstr.String:
		r.checkName(at, port.StrVal, portName)
	case !at.Set():
		r.require(at, "give a port from 1 to 65535")
	case port.IntVal < 1 || port.IntVal > 65535:
		r.refuse(at, "%d is not a port; use 1 to 65535", port.IntVal)
	}
}

func (r *reader) checkEnv(variable corev1.EnvVar, at *place, known podNames) {
	r.checkName(at.Key("name"), variable.Name, envName)
	from, fromAt := variable.ValueFrom, at.Key("valueFrom")
	if from == nil {
		return
	}
	if variable.Value != "" {
		r.refuse(fromAt, "can't be given together with value; keep one")
	}
	r.checkOneSet(fromAt, *from, "fieldRef, resourceFieldRef, configMapKeyRef and secretKeyRef")
	r.checkDownwardRefs(fromAt, from.FieldRef, envFieldPaths, from.ResourceFieldRef, known)
	if ref := from.ConfigMapKeyRef; ref != nil {
		r.checkName(fromAt.Key("configMapKeyRef", "name"), ref.Name, dnsName)
		r.checkName(fromAt.Key("configMapKeyRef", "key"), ref.Key, dataKey)
	}
	if ref := from.SecretKeyRef; ref != nil {
		r.checkName(fromAt.Key("secretKeyRef", "name"), ref.Name, dnsName)
		r.checkName(fromAt.Key("secretKeyRef", "key"), ref.Key, dataKey)
	}
}

// checkDownwardRefs checks the fieldRef and the resourceFieldRef of a variable or a file.
func (r *reader) checkDownwardRefs(at *place, field *corev1.ObjectFieldSelector, paths []string, amount *corev1.ResourceFieldSelector, known podNames) {
	if field != nil && !envFieldSubscript.MatchString(field.FieldPath) {
		if field.FieldPath == "" {
			r.require(at.Key("fieldRef", "fieldPath"), "use %s", either(paths))
		}
		oneOf(r, at.Key("fieldRef", "fieldPath"), field.FieldPath, paths...)
	}
	if amount == nil {
		return
	}
	at = at.Key("resourceFieldRef")
	if !envResource.MatchString(amount.Resource) {
		r.refuse(at.Key("resource"), "%s is not in the downward API; use limits. or requests. with cpu, memory or ephemeral-storage", quote(amount.Resource))
	}
	if amount.ContainerName != "" && !known.containers[amount.ContainerName] {
		r.refuse(at.Key("containerName"), "the pod has no container named %s; name one of its own", quote(amount.ContainerName))
	}
	r.checkAmount(at.Key("divisor"), corev1.ResourceStorage, amount.Divisor)
}

func (r *reader) checkEnvFrom(source corev1.EnvFromSource, at *place) {
	r.checkOneSet(at, source, "configMapRef and secretRef")
	if source.Prefix != "" {
		r.checkName(at.Key("prefix"), source.Prefix, envName)
	}
	if source.ConfigMapRef != nil {
		r.checkName(at.Key("configMapRef", "name"), source.ConfigMapRef.Name, dnsName)
	}
	if source.SecretRef != nil {
		r.checkName(at.Key("secretRef", "name"), source.SecretRef.Name, dnsName)
	}
}

func (r *reader) checkMounts(mounts []corev1.VolumeMount, list *place, known podNames) {
	paths := map[string]*place{}
	for i, mount := range mounts {
		at := list.Index(i)
		if mount.Name == "" {
			r.require(at.Key("name"), "name one of the pod's volumes")
		} else if known.volumes[mount.Name] == nil && !known.incomplete {
			r.refuse(at.Key("name"), "the pod has no volume named %s; %s", quote(mount.Name),
				suggest(known.closestVolume(mount.Name), "add it under the pod's volumes"))
		}
		if mount.MountPath == "" {
			r.require(at.Key("mountPath"), "give a path in the container")
		} else {
			r.checkUnique(at.Key("mountPath"), path.Join("/", mount.MountPath), paths)
		}
		r.checkSubPath(at.Key("subPath"), mount.SubPath)
		r.checkSubPath(at.Key("subPathExpr"), mount.SubPathExpr)
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			r.refuse(at.Key("subPathExpr"), "can't be given together with subPath; keep one")
		}
	}
}

// closestVolume gives up on a pod with very many volumes, where the search would take long.
func (p podNames) closestVolume(name string) string {
	if len(p.volumes) > 50 {
		return ""
	}
	return document.Closest(name, sortedKeys(p.volumes))
}

func (r *reader) checkSubPath(at *place, subPath string) {
	if leaves(subPath) {
		r.refuse(at, `%s leaves its volume; use a relative path with no ".."`, quote(subPath))
	}
}

// checkProbe checks a probe. One that kills is a startup or a liveness probe.
func (r *reader) checkProbe(probe *corev1.Probe, at *place, kills bool) {
	if probe == nil {
		return
	}
	r.checkOneSet(at, probe.ProbeHandler, "exec, httpGet, tcpSocket and grpc")
	r.checkAction(at, probe.Exec, probe.HTTPGet, probe.TCPSocket)
	if probe.GRPC != nil {
		r.checkPort(at.Key("grpc", "port"), intstr.FromInt32(probe.GRPC.Port))
	}
	notNegative(r, at.Key("initialDelaySeconds"), &probe.InitialDelaySeconds)
	notNegative(r, at.Key("timeoutSeconds"), &probe.TimeoutSeconds)
	notNegative(r, at.Key("periodSeconds"), &probe.PeriodSeconds)
	notNegative(r, at.Key("successThreshold"), &probe.SuccessThreshold)
	notNegative(r, at.Key("failureThreshold"), &probe.FailureThreshold)
	r.checkSeconds(at.Key("terminationGracePeriodSeconds"), probe.TerminationGracePeriodSeconds)
	if kills && probe.SuccessThreshold > 1 {
		r.refuse(at.Key("successThreshold"), "must be 1 in a startup or liveness probe; leave it out")
	}
}

func (r *reader) checkHook(hook *corev1.LifecycleHandler, at *place) {
	if hook == nil {
		return
	}
	r.checkOneSet(at, *hook, "exec, httpGet and sleep")
	r.checkAction(at, hook.Exec, hook.HTTPGet, hook.TCPSocket)
	if hook.Sleep != nil {
		r.checkSeconds(at.Key("sleep", "seconds"), &hook.Sleep.Seconds)
	}
}

func (r *reader) checkAction(at *place, exec *corev1.ExecAction, get *corev1.HTTPGetAction, socket *corev1.TCPSocketAction) {
	if exec != nil && len(exec.Command) == 0 {
		r.require(at.Key("exec", "command"), "give the command to run")
	}
	if get != nil {
		r.checkPort(at.Key("httpGet", "port"), get.Port)
		oneOf(r, at.Key("httpGet", "scheme"), get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
	}
	if socket != nil {
		r.checkPort(at.Key("tcpSocket", "port"), socket.Port)
	}
}

func (r *reader) checkSecurity(s *corev1.SecurityContext, at *place) {
	if s == nil {
		return
	}
	r.checkID(at.Key("runAsUser"), s.RunAsUser)
	r.checkID(at.Key("runAsGroup"), s.RunAsGroup)
	r.checkSeccomp(s.SeccompProfile, at.Key("seccompProfile"))
	if s.Privileged != nil && *s.Privileged && s.AllowPrivilegeEscalation != nil && !*s.AllowPrivilegeEscalation {
		r.refuse(at.Key("allowPrivilegeEscalation"), "can't be false in a privileged container; remove one of the two")
	}
}
