package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Why a node is closed to a task, whatever is free on it.
const (
	bySelector     = "node(s) didn't match node selector"
	byAffinity     = "node(s) didn't match node affinity"
	byTaints       = "node(s) had taints that the pod didn't tolerate"
	byAntiAffinity = "node(s) didn't match pod anti-affinity rules"
)

// refusals says for each node why the rules keep a task off it, or "".
func (r *Rules) refusals(nodes []Node) []string {
	reasons := make([]string, len(nodes))
	if r == nil {
		return reasons
	}
	selector := labels.ValidatedSetSelector(r.NodeSelector)
	affinity := nodeaffinity.NewRequiredNodeAffinity(nil, r.Affinity)
	for n, node := range nodes {
		// An invalid term matches nothing.
		matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}})
		_, tainted := helpers.FindMatchingUntoleratedTaint(klog.Logger{}, node.Taints, r.Tolerations, isBinding, true)
		switch {
		case !selector.Matches(labels.Set(node.Labels)):
			reasons[n] = bySelector
		case !matches:
			reasons[n] = byAffinity
		case tainted:
			reasons[n] = byTaints
		}
	}
	return reasons
}

func isBinding(taint *corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoSchedule || taint.Effect == corev1.TaintEffectNoExecute
}

// pod is a task or a holding, as anti-affinity sees it.
type pod struct {
	namespace string
	labels    labels.Set
	// shuns selects the pods that it won't share a node with.
	shuns []term
}

type term struct {
	labels     labels.Selector
	namespaces []string
	// moreNamespaces selects by the one label that every namespace has: its name.
	moreNamespaces labels.Selector
}

func newPod(namespace string, podLabels map[string]string, rules *Rules) pod {
	p := pod{namespace: namespace, labels: podLabels}
	if rules == nil || rules.Affinity == nil || rules.Affinity.PodAntiAffinity == nil {
		return p
	}
	for _, source := range rules.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if source.TopologyKey != corev1.LabelHostname {
			continue
		}
		t := term{namespaces: source.Namespaces, moreNamespaces: compile(source.NamespaceSelector)}
		if len(source.Namespaces) == 0 && source.NamespaceSelector == nil {
			t.namespaces = []string{namespace}
		}
		t.labels = p.narrow(compile(source.LabelSelector), selection.In, source.MatchLabelKeys)
		t.labels = p.narrow(t.labels, selection.NotIn, source.MismatchLabelKeys)
		p.shuns = append(p.shuns, t)
	}
	return p
}

// compile makes an absent or invalid selector match nothing.
func compile(source *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(source)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// narrow compares the given keys with the pod's own values.
func (p pod) narrow(selector labels.Selector, operator selection.Operator, keys []string) labels.Selector {
	for _, key := range keys {
		if value, ok := p.labels[key]; ok {
			if requirement, err := labels.NewRequirement(key, operator, []string{value}); err == nil {
				selector = selector.Add(*requirement)
			}
		}
	}
	return selector
}

func (t term) selects(p pod) bool {
	return t.labels.Matches(p.labels) &&
		(slices.Contains(t.namespaces, p.namespace) || t.moreNamespaces.Matches(labels.Set{corev1.LabelMetadataName: p.namespace}))
}

// key is equal for terms that select the same pods of a namespace, and "" for one that selects none there.
func (t term) key(namespace string) string {
	if _, selectable := t.labels.Requirements(); !selectable {
		return ""
	}
	anyLabels := term{labels.Everything(), t.namespaces, t.moreNamespaces}
	if !anyLabels.selects(pod{namespace: namespace}) {
		return ""
	}
	return "{" + t.labels.String() + "}"
}

func (p pod) repels(other pod) bool {
	return slices.ContainsFunc(p.shuns, func(t term) bool { return t.selects(other) })
}

func (p pod) clashes(other pod) bool { return p.repels(other) || other.repels(p) }
