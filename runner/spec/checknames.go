package spec

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const maxAnnotationBytes = 256 << 10

// nameRule is one of Kubernetes' rules for names, and how to meet it in plain words.
type nameRule struct {
	check  func(string) []string
	advice string
}

var (
	jobName    = nameRule{validation.IsDNS1035Label, "at most 63 lower-case letters, digits and '-', starting with a letter and not ending with '-'"}
	dnsLabel   = nameRule{validation.IsDNS1123Label, "at most 63 lower-case letters, digits and '-', with no '-' at either end"}
	roleName   = nameRule{validation.IsDNS1123Label, "at most 63 letters, digits and '-', with no '-' at either end"}
	dnsName    = nameRule{validation.IsDNS1123Subdomain, "lower-case letters, digits, '-' and '.', with a letter or digit at each end"}
	portName   = nameRule{validation.IsValidPortName, "at most 15 lower-case letters, digits and '-', with at least one letter"}
	envName    = nameRule{validation.IsRelaxedEnvVarName, "printable ASCII characters other than '='"}
	dataKey    = nameRule{validation.IsConfigMapKey, `letters, digits, '-', '_' and '.', with no ".." at the start`}
	sysctlName = nameRule{matching(`^([a-z0-9]([-_a-z0-9]*[a-z0-9])?[./])*[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`), "lower-case words joined by '.', like net.core.somaxconn"}
	labelValue = nameRule{content.IsLabelValue, "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"}
	labelKey   = nameRule{content.IsLabelKey, labelValue.advice + ", after an optional domain and '/'"}
)

func (rule nameRule) allows(name string) bool { return len(rule.check(name)) == 0 }

func matching(pattern string) func(string) []string {
	form := regexp.MustCompile(pattern)
	return func(name string) []string {
		if form.MatchString(name) {
			return nil
		}
		return []string{"must match " + pattern}
	}
}

// checkName checks a name that is required, unless its rule allows an empty one.
func (r *reader) checkName(at *place, name string, rule nameRule) {
	switch {
	case rule.allows(name):
	case name == "":
		r.require(at, "give a name of %s", rule.advice)
	default:
		r.reject(at, "%s is not valid here; use %s", quote(name), rule.advice)
	}
}

// warnName is for a name that does no harm here.
func (r *reader) warnName(at *place, name string, rule nameRule) {
	if !rule.allows(name) {
		r.warn(at, Changed, "%s works here, but not on a cluster; use %s", quote(name), rule.advice)
	}
}

// checkUnique reports a value that is in seen already, and adds it.
func (r *reader) checkUnique(at *place, value string, seen map[string]*place) {
	if first, ok := seen[value]; ok {
		r.refuse(at, "%s is already used on line %d; make them differ", quote(value), first.Line)
	} else if value != "" {
		seen[value] = at
	}
}

func (r *reader) checkLabels(meta *metav1.ObjectMeta, at *place) {
	r.checkLabelMap(meta.Labels, at.Key("labels"))
	size := 0
	for _, key := range sortedKeys(meta.Annotations) {
		r.checkName(at.Key("annotations", key), strings.ToLower(key), labelKey)
		size += len(key) + len(meta.Annotations[key])
	}
	if size > maxAnnotationBytes {
		r.refuse(at.Key("annotations"), "are over a cluster's limit of %d KiB; shorten them", maxAnnotationBytes>>10)
	}
}

func (r *reader) checkLabelMap(labels map[string]string, at *place) {
	for _, key := range sortedKeys(labels) {
		r.checkName(at.Key(key), key, labelKey)
		r.checkName(at.Key(key), labels[key], labelValue)
	}
}

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
