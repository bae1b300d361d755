package spec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// These bounds let a whole gang's amounts be added up in an int64: bytes as they are, the rest in thousandths.
var (
	maxBytes = resource.MustParse("1Pi")
	maxCount = resource.MustParse("1T")
)

var standardResources = []string{string(corev1.ResourceCPU), string(corev1.ResourceMemory), string(corev1.ResourceEphemeralStorage)}

func (r *reader) checkResources(resources *corev1.ResourceRequirements, at *place) {
	limitsAt, requestsAt := at.Key("limits"), at.Key("requests")
	r.checkResourceList(resources.Limits, limitsAt, nil)
	r.checkResourceList(resources.Requests, requestsAt, resources.Limits)
	for _, name := range sortedKeys(resources.Requests) {
		request, requestAt := resources.Requests[name], requestsAt.Key(string(name))
		limit, limited := resources.Limits[name]
		limitAt := limitsAt.Key(string(name))
		exact := isExtended(name) || isHugePages(name)
		switch {
		case limitAt.Broken():
		case exact && !limited:
			r.refuse(requestAt, "needs a limit of the same amount; move it under limits")
		case exact && request.Cmp(limit) != 0:
			r.refuse(requestAt, "%s must equal the limit, %s; leave the request out", requestAt.Text(), limitAt.Text())
		case limited && request.Cmp(limit) > 0:
			r.refuse(requestAt, "%s is above the limit, %s; lower the request or raise the limit", requestAt.Text(), limitAt.Text()+originOf(limitAt))
		}
	}
}

// checkResourceList checks names and amounts. The names in noted have had their notes.
func (r *reader) checkResourceList(list corev1.ResourceList, listAt *place, noted corev1.ResourceList) {
	for _, name := range sortedKeys(list) {
		at, text := listAt.Key(string(name)), string(name)
		gpuFix := ""
		if strings.Contains(strings.ToLower(text), "gpu") {
			gpuFix = string(ResourceGPU)
		}
		if strings.Contains(text, "/") || isHugePages(name) {
			r.checkName(at, text, labelKey)
		} else if !slices.Contains(standardResources, text) {
			closest := gpuFix
			if closest == "" {
				closest = document.Closest(text, standardResources)
			}
			r.reject(at, "no such resource; %s", suggest(closest, "use cpu, memory, ephemeral-storage, or a name with a domain"))
		}

		_, repeated := noted[name]
		amount := list[name]
		switch {
		case name == corev1.ResourceMemory && !isWhole(amount):
			if strings.HasSuffix(at.Text(), "m") {
				r.warn(at, Changed, `the suffix "m" means thousandths of a byte; did you mean "Mi"?`)
			}
		case repeated || isCounted(name):
		case gpuFix != "":
			r.warn(at, Ignored, "no cluster of today has this resource, so the pod would wait for ever; ask for %s", ResourceGPU)
		default:
			r.inform(at, Ignored, "is not enforced: tfrun counts cpu, memory, and extended resources such as %s", ResourceGPU)
		}
	}
	r.checkAmounts(list, listAt)
}

func (r *reader) checkAmounts(list corev1.ResourceList, at *place) {
	for _, name := range sortedKeys(list) {
		r.checkAmount(at.Key(string(name)), name, list[name])
	}
}

func (r *reader) checkAmount(at *place, name corev1.ResourceName, amount resource.Quantity) {
	switch limit := largest(name); {
	case amount.Sign() < 0:
		r.reject(at, "%s is negative; use 0 or more", at.Text())
	case amount.Cmp(limit) > 0:
		r.reject(at, "%s is over the limit of %s; check the unit", at.Text(), &limit)
	case isExtended(name) && !isWhole(amount):
		r.reject(at, "%s is a fraction, but this resource comes only in whole units; round it up", at.Text())
	}
}

func (r *reader) checkPodResources(pod *corev1.PodSpec, at *place) {
	r.checkAmounts(pod.Overhead, at.Key("overhead"))
	if pod.Resources != nil {
		r.checkResources(pod.Resources, at.Key("resources"))
	}
	if at.Damaged() {
		return
	}
	role := Role{Template: corev1.PodTemplateSpec{Spec: *pod.DeepCopy()}}
	normaliseTemplate(traits{}, &role.Template)
	if own := role.Template.Spec.Resources; own != nil {
		for _, name := range sortedKeys(own.Limits) {
			if request := own.Requests[name]; request.Cmp(own.Limits[name]) > 0 && !at.Key("resources", "requests", string(name)).Set() {
				r.refuse(at.Key("resources", "limits", string(name)), "is below the %s that the containers request together; raise it", &request)
			}
		}
	}
	total := role.Requests()
	for _, name := range sortedKeys(total) {
		if limit := largest(name); limit.Cmp(total[name]) < 0 {
			r.refuse(at, "its containers together ask for more %s than the limit of %s; check the units", name, &limit)
		}
	}
}

func largest(name corev1.ResourceName) resource.Quantity {
	if countsBytes(name) {
		return maxBytes
	}
	return maxCount
}

// isCounted reports whether tfrun reserves a resource.
func isCounted(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || isExtended(name)
}

// isExtended reports whether a resource belongs to a device plugin, as GPUs do.
func isExtended(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

func isWhole(amount resource.Quantity) bool {
	amount = amount.DeepCopy()
	return amount.RoundUp(0)
}
