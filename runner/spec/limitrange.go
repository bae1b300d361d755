package spec

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
)

// limitRange is one item of a LimitRange, for containers or for pods.
type limitRange struct {
	corev1.LimitRangeItem
	origin string
}

func (s source) readLimitRange(written *corev1.LimitRange) (ranges []limitRange) {
	for i, item := range written.Spec.Limits {
		at := s.at.Key("spec", "limits").Index(i)
		if item.Type == "" {
			s.require(at.Key("type"), "use Container or Pod")
		}
		oneOf(s.reader, at.Key("type"), item.Type, corev1.LimitTypeContainer, corev1.LimitTypePod, corev1.LimitTypePersistentVolumeClaim)
		s.checkAmounts(item.Min, at.Key("min"))
		s.checkAmounts(item.Max, at.Key("max"))
		s.checkAmounts(item.Default, at.Key("default"))
		s.checkAmounts(item.DefaultRequest, at.Key("defaultRequest"))
		switch {
		case at.Damaged():
			continue
		case item.Type == corev1.LimitTypePersistentVolumeClaim:
			s.inform(at, Ignored, "a claim is a directory here, and has no size")
			continue
		case item.Type == corev1.LimitTypeContainer:
			// The API server completes a LimitRange in this way when it is created.
			item.Default = firstOf(item.Default, item.Max)
			item.DefaultRequest = firstOf(item.DefaultRequest, item.Default, item.Min)
		case len(item.Default)+len(item.DefaultRequest) > 0:
			s.refuse(at, "has defaults, which only type: Container may have; change the type, or remove them")
			continue
		}
		ranges = append(ranges, limitRange{item, "LimitRange " + quote(written.Name)})
	}
	return ranges
}

func (c *catalogue) addRanges(s source, ranges []limitRange) {
	for _, l := range ranges {
		c.rangeAmounts += max(len(l.Min)+len(l.Max)+len(l.Default)+len(l.DefaultRequest)+len(l.MaxLimitRequestRatio), 1)
	}
	if c.rangeAmounts > maxRangeAmounts {
		s.refuse(s.at.Key("spec", "limits"), "takes the LimitRanges over the limit of %d amounts; remove some", maxRangeAmounts)
		return
	}
	c.ranges = append(c.ranges, ranges...)
}

// firstOf takes each resource from the first list that has it.
func firstOf(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range slices.Backward(lists) {
		maps.Copy(merged, list)
	}
	return merged
}

// applyDefaults fills in a container's document. A limit of its own has become its request before a LimitRange sees it.
func (l limitRange) applyDefaults(r *reader, container *place) {
	var given []string
	give := func(side string, name corev1.ResourceName, amount string) {
		if at := container.Key("resources", side, string(name)); !at.Set() {
			at.Put(amount, l.origin)
			given = append(given, side+"."+string(name)+"="+amount)
		}
	}
	for _, name := range sortedKeys(l.DefaultRequest) {
		if !container.Key("resources", "limits", string(name)).Set() {
			give("requests", name, new(l.DefaultRequest[name]).String())
		}
	}
	for _, name := range sortedKeys(l.Default) {
		give("limits", name, new(l.Default[name]).String())
	}
	if len(given) > 0 {
		r.inform(container.Key("resources"), Changed, "gets %s from %s", strings.Join(given, ", "), l.origin)
	}
}

// check refuses a normalised pod that the range would keep out of a cluster.
func (l limitRange) check(r *reader, pod *corev1.PodSpec, at *place) {
	if l.Type == corev1.LimitTypePod {
		whole, all := &corev1.Pod{Spec: *pod}, podresource.PodResourcesOptions{ExcludeOverhead: true}
		l.checkAmounts(r, podresource.PodRequests(whole, all), podresource.PodLimits(whole, all), at)
		return
	}
	for c, containerAt := range containersIn(pod, at) {
		l.checkAmounts(r, c.Resources.Requests, c.Resources.Limits, containerAt.Key("resources"))
	}
}

func (l limitRange) checkAmounts(r *reader, requests, limits corev1.ResourceList, at *place) {
	if at.Damaged() {
		return
	}
	each := "each " + strings.ToLower(string(l.Type))
	for _, name := range sortedKeys(l.Min) {
		if request, least := requests[name], l.Min[name]; request.Cmp(least) < 0 {
			r.refuse(at, "requests %s of %s, but %s wants at least %s for %s; raise the request", &request, name, l.origin, &least, each)
		}
	}
	for _, name := range sortedKeys(l.Max) {
		request, most := requests[name], l.Max[name]
		if limit, limited := limits[name]; !limited {
			r.refuse(at, "has no limit on %s, but %s allows at most %s for %s; set one", name, l.origin, &most, each)
		} else if limit.Cmp(most) > 0 || request.Cmp(most) > 0 {
			r.refuse(at, "asks for more %s than the %s that %s allows for %s; lower it", name, &most, l.origin, each)
		}
	}
	for _, name := range sortedKeys(l.MaxLimitRequestRatio) {
		request, limit, ratio := requests[name], limits[name], l.MaxLimitRequestRatio[name]
		// The margin keeps rounding from refusing a ratio that is exactly the one allowed.
		if request.IsZero() || limit.IsZero() || limit.AsApproximateFloat64() > request.AsApproximateFloat64()*ratio.AsApproximateFloat64()*(1+1e-12) {
			r.refuse(at, "needs a request for %s, and a limit of at most %s times that, as %s says for %s", name, &ratio, l.origin, each)
		}
	}
}
