package nodelist

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tfrun/tfrun/runner/internal/document"
	"github.com/tfrun/tfrun/scheduler"
)

type place = document.Place

// written is an entry under "nodes:".
type written struct {
	Name     string                       `json:"name"`
	Host     string                       `json:"host"`
	Address  string                       `json:"address"`
	Capacity map[string]resource.Quantity `json:"capacity"`
	Labels   map[string]string            `json:"labels"`
	Taints   []taint                      `json:"taints"`
}

type taint struct {
	Key    string             `json:"key"`
	Value  string             `json:"value"`
	Effect corev1.TaintEffect `json:"effect"`
}

var (
	plainResources = []string{scheduler.CPU, scheduler.Memory, string(corev1.ResourceEphemeralStorage)}
	effects        = []string{string(corev1.TaintEffectNoSchedule), string(corev1.TaintEffectPreferNoSchedule), string(corev1.TaintEffectNoExecute)}
	// maxAmount leaves room for counting CPUs in thousandths.
	maxAmount = resource.MustParse("8Pi")
)

func (r *reader) readDocument(data []byte) {
	file := document.Parse(data)
	if file.Err != nil {
		r.refuseLine(file.Err.Line, "%s", file.Err.Message)
	}
	if len(file.Documents) == 0 {
		return
	}
	if len(file.Documents) > 1 {
		r.refuseLine(file.Documents[1].Line, `a second document starts here; put all entries under one "nodes:"`)
	}
	root := document.Root(file.Documents[0])
	if !root.Is(document.Map) {
		r.refuseLine(root.Line, `must start with "nodes:", and have entries like "- name: a" under that`)
		return
	}
	var list struct {
		Nodes []written `json:"nodes"`
	}
	document.Decode(root, &list, r)
	for i, w := range list.Nodes {
		r.readEntry(w, root.Key("nodes").Index(i))
	}
}

func (r *reader) readEntry(w written, at *place) {
	entry := Entry{Name: w.Name, Address: w.Address, Labels: w.Labels, Line: at.Line}
	if hostAt := at.Key("host"); w.Host != "" {
		h, err := parseHost(w.Host)
		if err == nil {
			err = claim(r.hosts, h.identity(), hostAt.Line, duplicateHost)
		}
		if entry.Host = h.String(); err != nil {
			r.refuse(hostAt, "%s", err)
		} else if entry.Name == "" {
			entry.Name = h.nodeName()
		}
	}
	switch nameAt := at.Key("name"); {
	case entry.Name == "":
		if misspelt, _ := nameAt.Misspelling(); misspelt == nil && w.Host == "" {
			r.refuse(nameAt, "is required for a node with no host; add one, like name: a")
		}
	case w.Name != "" && !isName(w.Name):
		r.refuse(nameAt, "%s is not a node name; use letters, digits and . _ -, starting with a letter or digit", document.Quote(w.Name))
	default:
		if err := claim(r.names, entry.Name, nameAt.Line, "the name %s is also on line %d; give each node its own"); err != nil {
			r.refuse(nameAt, "%s", err)
		}
	}
	if w.Address != "" && !isAddress(w.Address) {
		r.refuse(at.Key("address"), "%s is not an IP address or host name; write it like 10.0.0.11, with no port", document.Quote(w.Address))
	}
	for _, key := range at.Key("labels").Keys() {
		r.checkPair(key, at.Key("labels", key), w.Labels[key], at.Key("labels", key))
	}
	entry.Capacity = r.readCapacity(w.Capacity, at.Key("capacity"))
	entry.Taints = r.readTaints(w.Taints, at.Key("taints"))
	r.entries = append(r.entries, entry)
}

func (r *reader) readCapacity(amounts map[string]resource.Quantity, listAt *place) scheduler.Resources {
	if len(amounts) == 0 {
		return nil
	}
	capacity := scheduler.Resources{}
	for _, name := range listAt.Keys() {
		at := listAt.Key(name)
		amount, declared := amounts[name]
		whole := amount.DeepCopy()
		switch fix := resourceFix(name); {
		case fix != "":
			r.refuse(at, "no such resource; %s", fix)
		case !declared:
		case amount.Sign() < 0:
			r.refuse(at, "%s is negative; use 0 or more", at.Text())
		case amount.Cmp(maxAmount) > 0:
			r.refuse(at, "%s is over the limit of %s; check the unit", at.Text(), &maxAmount)
		case name == scheduler.CPU:
			capacity[name] = amount.MilliValue()
		case strings.Contains(name, "/") && !whole.RoundUp(0):
			r.refuse(at, "%s is a fraction; use a whole number", at.Text())
		case strings.HasSuffix(at.Text(), "m") && amount.CmpInt64(1<<20) < 0 && !strings.Contains(name, "/"):
			r.refuse(at, `the suffix "m" means thousandths of a byte; did you mean "Mi"?`)
		default:
			capacity[name] = amount.Value()
		}
	}
	return capacity
}

// resourceFix is "" for a name that a pod could ask for.
func resourceFix(name string) string {
	closest := document.Closest(name, append([]string{scheduler.GPU}, plainResources...))
	switch {
	case name == closest:
		return ""
	case strings.Contains(name, "/") || strings.HasPrefix(name, corev1.ResourceHugePagesPrefix):
		if len(validation.IsQualifiedName(name)) == 0 {
			return ""
		}
	case strings.Contains(strings.ToLower(name), "gpu"):
		closest = scheduler.GPU
	}
	return suggest(closest, "use cpu, memory, nvidia.com/gpu, ephemeral-storage, or a name with a domain")
}

func (r *reader) readTaints(list []taint, listAt *place) []corev1.Taint {
	var taints []corev1.Taint
	first := map[string]int{}
	for i, t := range list {
		at := listAt.Index(i)
		r.checkPair(t.Key, at.Key("key"), t.Value, at.Key("value"))
		if !slices.Contains(effects, string(t.Effect)) {
			r.refuse(at.Key("effect"), "%s is not an effect; %s", document.Quote(string(t.Effect)),
				suggest(document.Closest(string(t.Effect), effects), "use NoSchedule, PreferNoSchedule or NoExecute"))
		} else if err := claim(first, t.Key+":"+string(t.Effect), at.Line, "the taint %s is also on line %d; remove one"); err != nil {
			r.refuse(at, "%s", err)
		}
		taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect})
	}
	return taints
}

// checkPair checks the key and value of a label or a taint.
func (r *reader) checkPair(key string, keyAt *place, value string, valueAt *place) {
	const form = "up to 63 letters, digits and . _ -, starting and ending with a letter or digit"
	if len(validation.IsQualifiedName(key)) > 0 {
		r.refuse(keyAt, "%s is not a valid key; use an optional domain and /, then %s", document.Quote(key), form)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		r.refuse(valueAt, "%s is not a valid value; use %s", document.Quote(value), form)
	}
}

// refuse reports a problem, unless it follows from a value that could not be read.
func (r *reader) refuse(at *place, format string, args ...any) {
	if !at.Broken() {
		r.refuseLine(at.Line, "%s: %s", escape(at.Path()), fmt.Sprintf(format, args...))
	}
}

// Invalid, Unknown and Duplicate make a reader a document.Reporter.
func (r *reader) Invalid(at *place, message string) { r.refuse(at, "%s", message) }

func (r *reader) Unknown(at *place, closest string) {
	r.refuse(at, "no such field; %s", suggest(closest, "remove it, or check its indentation"))
}

func (r *reader) Duplicate(at *place, earlierLine int) {
	r.refuse(at, `is also set on line %d; remove one, or start the next entry with "- "`, earlierLine)
}

func suggest(closest, otherwise string) string {
	if closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return otherwise
}
