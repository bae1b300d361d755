package spec

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

// checkPlacement checks the rules that a node list is matched against, whether or not there is one.
func (r *reader) checkPlacement(pod *corev1.PodSpec, at *place) {
	r.checkLabelMap(pod.NodeSelector, at.Key("nodeSelector"))
	for i, toleration := range pod.Tolerations {
		r.checkToleration(toleration, at.Key("tolerations").Index(i))
	}
	if pod.Affinity == nil {
		return
	}
	if nodes := pod.Affinity.NodeAffinity; nodes != nil && nodes.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		r.checkNodeTerms(nodes.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, at.Key("affinity", "nodeAffinity", requiredTerms, "nodeSelectorTerms"))
	}
	if apart := pod.Affinity.PodAntiAffinity; apart != nil {
		for i, term := range apart.RequiredDuringSchedulingIgnoredDuringExecution {
			r.checkPodTerm(term, at.Key("affinity", "podAntiAffinity", requiredTerms).Index(i))
		}
	}
}

func (r *reader) checkToleration(t corev1.Toleration, at *place) {
	oneOf(r, at.Key("operator"), t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists, "Lt", "Gt")
	oneOf(r, at.Key("effect"), t.Effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
	switch exists := t.Operator == corev1.TolerationOpExists; {
	case at.Damaged():
	case exists && t.Value != "":
		r.warn(at.Key("value"), Ignored, "Exists matches any value, and a cluster refuses one here; remove it")
	case !exists && t.Key == "":
		r.warn(at, Ignored, "matches no taint, and a cluster refuses it; give a key, or operator: Exists")
	}
}

func (r *reader) checkNodeTerms(terms []corev1.NodeSelectorTerm, list *place) {
	if len(terms) == 0 {
		r.require(list, "add a term, or remove the affinity")
	}
	for i, term := range terms {
		for j, e := range term.MatchExpressions {
			r.checkRequirement(list.Index(i).Key("matchExpressions").Index(j), e.Key, string(e.Operator), e.Values, "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
		}
		for j, e := range term.MatchFields {
			at := list.Index(i).Key("matchFields").Index(j)
			oneOf(r, at.Key("key"), e.Key, metav1.ObjectNameField)
			r.checkRequirement(at, e.Key, string(e.Operator), e.Values, "In", "NotIn")
		}
	}
}

func (r *reader) checkPodTerm(term corev1.PodAffinityTerm, at *place) {
	keyAt := at.Key("topologyKey")
	r.checkName(keyAt, term.TopologyKey, labelKey)
	if r.nodeList && term.TopologyKey != corev1.LabelHostname {
		r.inform(keyAt, Ignored, "tfrun keeps replicas apart only by %s", corev1.LabelHostname)
	}
	r.checkSelector(term.LabelSelector, at.Key("labelSelector"))
	r.checkSelector(term.NamespaceSelector, at.Key("namespaceSelector"))
}

func (r *reader) checkSelector(selector *metav1.LabelSelector, at *place) {
	if selector == nil {
		return
	}
	r.checkLabelMap(selector.MatchLabels, at.Key("matchLabels"))
	for i, e := range selector.MatchExpressions {
		r.checkRequirement(at.Key("matchExpressions").Index(i), e.Key, string(e.Operator), e.Values, "In", "NotIn", "Exists", "DoesNotExist")
	}
}

func (r *reader) checkRequirement(at *place, key, operator string, values []string, operators ...string) {
	r.checkName(at.Key("key"), key, labelKey)
	if operator == "" {
		r.require(at.Key("operator"), "use %s", either(operators))
	}
	if oneOf(r, at.Key("operator"), operator, operators...); at.Damaged() {
		return
	}
	switch valuesAt := at.Key("values"); operator {
	case "In", "NotIn":
		if len(values) == 0 {
			r.require(valuesAt, "%s needs one or more", operator)
		}
	case "Gt", "Lt":
		if _, err := strconv.ParseInt(valuesAt.Index(0).Text(), 10, 64); err != nil || len(values) != 1 {
			r.refuse(valuesAt, `must be one whole number for %s; write it like ["4"]`, operator)
		}
	default:
		if len(values) > 0 {
			r.refuse(valuesAt, "can't be given with %s; remove them, or use In", operator)
		}
	}
}
