package pod

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func (p pod) podSecurity() *corev1.PodSecurityContext {
	return cmp.Or(p.spec.SecurityContext, &corev1.PodSecurityContext{})
}

// security merges a container's context over its pod's.
func (p pod) security(c *corev1.Container) (engine.Security, error) {
	outer, own := p.podSecurity(), cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	security := engine.Security{
		User:            cmp.Or(own.RunAsUser, outer.RunAsUser),
		Group:           cmp.Or(own.RunAsGroup, outer.RunAsGroup),
		Groups:          slices.Clone(outer.SupplementalGroups),
		Privileged:      isTrue(own.Privileged),
		ReadOnlyRoot:    isTrue(own.ReadOnlyRootFilesystem),
		NoNewPrivileges: own.AllowPrivilegeEscalation != nil && !*own.AllowPrivilegeEscalation,
	}
	if outer.FSGroup != nil {
		security.Groups = append(security.Groups, *outer.FSGroup)
	}
	if profile := cmp.Or(own.SeccompProfile, outer.SeccompProfile); profile != nil {
		security.SeccompByDefault = profile.Type != corev1.SeccompProfileTypeUnconfined
	}
	if own.Capabilities != nil {
		security.CapAdd, security.CapDrop = capabilities(own.Capabilities.Add), capabilities(own.Capabilities.Drop)
	}
	if isTrue(cmp.Or(own.RunAsNonRoot, outer.RunAsNonRoot)) {
		return security, p.checkNonRoot(c, security.User)
	}
	return security, nil
}

// checkNonRoot refuses what the kubelet would never start.
func (p pod) checkNonRoot(c *corev1.Container, user *int64) error {
	if user != nil {
		if *user == 0 {
			return errors.New("runAsNonRoot is set, but runAsUser is 0; remove one of them")
		}
		return nil
	}
	image, known := p.Images[c.Image]
	name, _, _ := strings.Cut(image.User, ":")
	if uid, err := strconv.Atoi(name); known && (err != nil || uid == 0) {
		return fmt.Errorf("runAsNonRoot is set, but the image's user is %q, not a number above 0; set runAsUser", cmp.Or(name, "root"))
	}
	return nil
}

func (p pod) sysctls() map[string]string {
	sysctls := map[string]string{}
	for _, sysctl := range p.podSecurity().Sysctls {
		sysctls[sysctl.Name] = sysctl.Value
	}
	return sysctls
}

func capabilities(list []corev1.Capability) []string {
	var names []string
	for _, capability := range list {
		names = append(names, string(capability))
	}
	return names
}

func isTrue(b *bool) bool { return b != nil && *b }
