package spec

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
)

const (
	kindConfigMap     = "ConfigMap"
	kindSecret        = "Secret"
	kindClaim         = "PersistentVolumeClaim"
	kindLimitRange    = "LimitRange"
	kindPriorityClass = "PriorityClass"
)

// objectVersions has the kinds that may come with a job.
var objectVersions = map[string]string{
	kindConfigMap: "v1", kindSecret: "v1", kindClaim: "v1", kindLimitRange: "v1", kindPriorityClass: "scheduling.k8s.io/v1",
}

// objectKind finds the kind of such an object in any letter case. Another API group's kind of the same name is not it.
func objectKind(at *place) string {
	group, _, grouped := strings.Cut(at.Key("apiVersion").Text(), "/")
	for kind, version := range objectVersions {
		if strings.EqualFold(at.Key("kind").Text(), kind) && (!grouped || strings.HasPrefix(version, group+"/")) {
			return kind
		}
	}
	return ""
}

// source is an object in a file.
type source struct {
	*reader
	at *place
}

type objectID struct{ kind, name string }

// catalogue holds the objects that are in the job's namespace, or in none.
type catalogue struct {
	namespace string // as the job has it written

	data   map[objectID]map[string][]byte // of ConfigMaps and Secrets
	ranges []limitRange
	// rangeAmounts counts what is in the ranges.
	rangeAmounts int
	classes      map[string]*schedulingv1.PriorityClass
	// companions are the ConfigMaps and claims, ready to be written out.
	companions []any
	// elsewhere has the namespace of each object that was left out for being in another.
	elsewhere map[objectID]string
}

func (c *catalogue) jobNamespace() string { return cmp.Or(c.namespace, metav1.NamespaceDefault) }

func readCatalogue(sources []source, namespace string) *catalogue {
	c := &catalogue{
		namespace: namespace, data: map[objectID]map[string][]byte{},
		classes: map[string]*schedulingv1.PriorityClass{}, elsewhere: map[objectID]string{},
	}
	// As with kubectl apply, the last of two with one name wins.
	latest := map[objectID]source{}
	var order []objectID
	for _, s := range sources {
		id, namespaceAt := objectID{objectKind(s.at), s.at.Key("metadata", "name").Text()}, s.at.Key("metadata", "namespace")
		if own := namespaceAt.Text(); own != "" && own != c.jobNamespace() && id.kind != kindPriorityClass && dnsLabel.allows(own) {
			c.elsewhere[id] = own
			s.inform(namespaceAt, Ignored, "this %s is skipped: the job is in the namespace %s", id.kind, quote(c.jobNamespace()))
			continue
		}
		if earlier, ok := latest[id]; ok {
			s.warn(s.at.Key("metadata", "name"), Changed, "the %s at %s has this name too, and the last one wins; remove one", id.kind, position(earlier.file, earlier.at.Line))
		} else {
			order = append(order, id)
		}
		latest[id] = s
	}
	for _, id := range order {
		c.read(id, latest[id])
	}
	return c
}

func (c *catalogue) read(id objectID, s source) {
	oneOf(s.reader, s.at.Key("kind"), s.at.Key("kind").Text(), id.kind)
	switch id.kind {
	case kindSecret:
		c.data[id] = s.readSecret()
	case kindConfigMap:
		var written configMap
		c.decode(s, &written, &written.TypeMeta, &written.Metadata)
		c.data[id] = s.readConfigMap(&written)
		c.companions = append(c.companions, written)
	case kindClaim:
		var written corev1.PersistentVolumeClaim
		c.decode(s, &written, &written.TypeMeta, &written.ObjectMeta)
		c.companions = append(c.companions, written)
	case kindLimitRange:
		var written corev1.LimitRange
		c.decode(s, &written, &written.TypeMeta, &written.ObjectMeta)
		c.addRanges(s, s.readLimitRange(&written))
	case kindPriorityClass:
		written := &schedulingv1.PriorityClass{}
		c.decode(s, written, &written.TypeMeta, &written.ObjectMeta)
		written.Namespace = ""
		c.classes[id.name] = written
	}
}

// decode fills an object, whose own type and metadata are given, and clears what a cluster added to them.
func (c *catalogue) decode(s source, object any, typ *metav1.TypeMeta, meta *metav1.ObjectMeta) {
	document.Decode(s.at, object, s.reader)
	at := s.at.Key("metadata")
	s.checkName(at.Key("name"), meta.Name, dnsName)
	s.checkName(at.Key("namespace"), cmp.Or(meta.Namespace, metav1.NamespaceDefault), dnsLabel)
	s.checkLabels(meta, at)
	typ.APIVersion = objectVersions[typ.Kind]
	*meta = appliable(*meta)
	meta.Namespace = c.namespace
}

// appliable keeps the metadata that a user sets. In an object that came from a
// cluster, owners and finalizers belong to that cluster's controllers.
func appliable(meta metav1.ObjectMeta) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, Labels: meta.Labels, Annotations: meta.Annotations}
	delete(kept.Annotations, corev1.LastAppliedConfigAnnotation)
	if meta.UID == "" {
		kept.OwnerReferences, kept.Finalizers = meta.OwnerReferences, meta.Finalizers
	}
	return kept
}

// configMap is a ConfigMap as it is written, with its binaryData still in base64.
type configMap struct {
	metav1.TypeMeta
	Metadata   metav1.ObjectMeta `json:"metadata"`
	Immutable  bool              `json:"immutable,omitempty"`
	Data       map[string]string `json:"data,omitempty"`
	BinaryData map[string]string `json:"binaryData,omitempty"`
}

func (s source) readConfigMap(written *configMap) map[string][]byte {
	data := map[string][]byte{}
	written.Data, written.BinaryData = withNulls(written.Data, s.at.Key("data")), withNulls(written.BinaryData, s.at.Key("binaryData"))
	for _, key := range sortedKeys(written.Data) {
		s.checkName(s.at.Key("data", key), key, dataKey)
		data[key] = []byte(written.Data[key])
	}
	for _, key := range sortedKeys(written.BinaryData) {
		at := s.at.Key("binaryData", key)
		s.checkName(at, key, dataKey)
		value, err := base64.StdEncoding.DecodeString(written.BinaryData[key])
		if _, twice := data[key]; twice {
			s.refuse(at, "is in data too; keep one")
		} else if err != nil {
			s.refuse(at, "is not base64; encode it, or move it under data")
		}
		data[key] = value
	}
	s.checkDataSize(data)
	return data
}

// withNulls gives a key that has no value an empty one, as the API server does.
func withNulls(values map[string]string, at *place) map[string]string {
	all := map[string]string{}
	for _, key := range at.Keys() {
		all[key] = values[key]
	}
	return all
}

func (s source) checkDataSize(data map[string][]byte) {
	size := 0
	for _, value := range data {
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		s.warn(s.at.Key("data"), Changed, "is over 1 MiB, so a cluster would refuse it; keep large data in a volume")
	}
}

// systemClasses are in every cluster.
var systemClasses = map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

// readPriority gives the job the class of its schedulingPolicy, or else the highest that any of its pods would get.
func (c *catalogue) readPriority(r *reader, in *Input, spec *place, roles rolePlaces) {
	used := map[string]bool{}
	lookUp := func(name string, at *place) []int32 {
		if class, ok := c.classes[name]; ok {
			used[name] = true
			return []int32{class.Value}
		} else if value, ok := systemClasses[name]; ok {
			return []int32{value}
		} else if name != "" {
			r.inform(at, Ignored, "the PriorityClass %s is not in the input; pass its manifest too, or use --priority", quote(name))
		}
		return nil
	}
	var own, pods []int32
	if policy := in.Job.Cluster.SchedulingPolicy; policy != nil {
		own = lookUp(policy.PriorityClass, spec.Key("runPolicy", "schedulingPolicy", "priorityClass"))
	}
	byDefault := c.defaultClass()
	for _, role := range in.Job.Roles {
		name := cmp.Or(role.Template.Spec.PriorityClassName, byDefault)
		pods = append(pods, lookUp(name, roles[role.Name].Key("template", "spec", "priorityClassName"))...)
	}
	if len(own) > 0 {
		in.Priority = &own[0]
	} else if len(pods) > 0 {
		in.Priority = new(slices.Max(pods))
	}
	for _, name := range sortedKeys(used) {
		in.companions = append(in.companions, c.classes[name])
	}
}

// defaultClass is the lowest of those that claim to be the default, as on a cluster; or "".
func (c *catalogue) defaultClass() (lowest string) {
	for _, name := range sortedKeys(c.classes) {
		if class := c.classes[name]; class.GlobalDefault && (lowest == "" || class.Value < c.classes[lowest].Value) {
			lowest = name
		}
	}
	return lowest
}
