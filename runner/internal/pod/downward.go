package pod

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// field is the downward API's value for a path such as metadata.name.
func (p pod) field(run, path string) (string, error) {
	sets := map[string]map[string]string{
		"metadata.labels":      p.labels(),
		"metadata.annotations": p.role.Template.Annotations,
	}
	name, key, subscripted := strings.Cut(path, "['")
	if set, known := sets[name]; known {
		if subscripted {
			return set[strings.TrimSuffix(key, "']")], nil
		}
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(set)) {
			lines = append(lines, fmt.Sprintf("%s=%q", key, set[key]))
		}
		return strings.Join(lines, "\n"), nil
	}

	switch path {
	case "metadata.name":
		return p.Job.PodName(p.replica), nil
	case "metadata.namespace":
		return p.Job.Namespace, nil
	case "metadata.uid":
		sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%d", run, p.replica, p.record.Scratch))
		return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]), nil
	case "spec.nodeName":
		return p.record.Node, nil
	case "spec.serviceAccountName":
		return cmp.Or(p.spec.ServiceAccountName, p.spec.DeprecatedServiceAccount, "default"), nil
	case "status.podIP", "status.podIPs":
		return p.address(p.position).String(), nil
	case "status.hostIP", "status.hostIPs":
		return p.hostAddress().String(), nil
	}
	return "", fmt.Errorf("the downward API has no field %q", path)
}

// resource is the downward API's value for a request or limit, rounded up.
func (p pod) resource(c *corev1.Container, ref *corev1.ResourceFieldSelector) (string, error) {
	if ref.ContainerName != "" {
		all := slices.Concat(p.spec.InitContainers, p.spec.Containers)
		i := slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == ref.ContainerName })
		if i < 0 {
			return "", fmt.Errorf("the pod has no container %q", ref.ContainerName)
		}
		c = &all[i]
	}
	kind, rest, _ := strings.Cut(ref.Resource, ".")
	name := corev1.ResourceName(rest)
	amount := c.Resources.Requests[name]
	if kind == "limits" {
		if amount = c.Resources.Limits[name]; amount.IsZero() {
			amount = p.Allocatable[p.record.Node][name]
		}
	}

	value, divisor := amount.Value(), ref.Divisor.Value()
	if name == corev1.ResourceCPU {
		value, divisor = amount.MilliValue(), cmp.Or(ref.Divisor.MilliValue(), 1000)
	}
	return strconv.FormatInt(int64(math.Ceil(float64(value)/float64(max(divisor, 1)))), 10), nil
}
