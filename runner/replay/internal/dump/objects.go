package dump

import (
	"cmp"
	"encoding/base64"
	"reflect"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// object is a value in a piece of a file.
type object struct {
	*document.Place
	file   string
	before int
}

func (o object) source(at *document.Place) Source { return Source{o.file, o.before + at.Line} }

func (o object) text(keys ...string) string { return o.Key(keys...).Text() }

func (o object) number(keys ...string) int {
	n, _ := strconv.ParseInt(o.text(keys...), 10, 32)
	return int(n)
}

func (o object) time(keys ...string) time.Time { return parseTime(o.text(keys...)) }

// parseTime gives zero for what is no time.
func parseTime(text string) time.Time {
	text = strings.ReplaceAll(strings.Replace(text, " ", "T", 1), "/", "-")
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05Z0700", text)
	}
	if err != nil {
		return time.Time{}
	}
	return Known(t)
}

// Known gives zero for the 1970 of a container that never started, and for a time too late to add to.
func Known(t time.Time) time.Time {
	if t.Unix() <= 0 || t.Year() > 9000 {
		return time.Time{}
	}
	return t.UTC()
}

func (o object) within(at *document.Place) object { return object{at, o.file, o.before} }

func (o object) stringMap(keys ...string) map[string]string {
	values := map[string]string{}
	for _, entry := range o.Key(keys...).Children() {
		values[entry.Name()] = entry.Text()
	}
	return values
}

// kind goes by the shape where the API server's own lists leave the kind out.
func (o object) kind() string {
	switch {
	case o.text("kind") != "":
		return o.text("kind")
	case o.Key("involvedObject").Set(), o.Key("regarding").Set():
		return "Event"
	case o.Key("spec", "containers").Set():
		return "Pod"
	case o.Key("status", "nodeInfo").Set():
		return "Node"
	}
	return kindsByRolesKey[o.rolesKey()]
}

var kindsByRolesKey = map[string]string{
	"tfReplicaSpecs": "TFJob", "pytorchReplicaSpecs": "PyTorchJob", "xgbReplicaSpecs": "XGBoostJob", "jaxReplicaSpecs": "JAXJob",
	"paddleReplicaSpecs": "PaddleJob", "mpiReplicaSpecs": "MPIJob", "mxReplicaSpecs": "MXJob",
}

// RolesKey is the field of a kind's spec that has its roles. It is empty for what is no training job.
func RolesKey(kind string) string {
	for key, k := range kindsByRolesKey {
		if k == kind {
			return key
		}
	}
	return ""
}

func (o object) rolesKey() string {
	for _, key := range o.Key("spec").Keys() {
		if kindsByRolesKey[key] != "" {
			return key
		}
	}
	return ""
}

func (r *reader) add(o object) {
	list := o.Place
	if o.Key("items").Is(document.List) {
		list = o.Key("items")
	}
	for _, item := range list.Items() {
		r.add(o.within(document.Root(item.Node)))
	}
	r.left.decoded -= int64(o.Key("status", "conditions").Len()) * int64(reflect.TypeFor[Condition]().Size())
	version, _ := strconv.Atoi(o.text("metadata", "resourceVersion"))
	meta := Meta{
		Kind: o.kind(), Namespace: cmp.Or(o.text("metadata", "namespace"), corev1.NamespaceDefault),
		Name: o.text("metadata", "name"), UID: o.text("metadata", "uid"),
		Created: o.time("metadata", "creationTimestamp"), Source: o.source(o.Place), version: version,
	}
	switch d := r.dump; {
	case meta.Kind == "Event":
		keep(r, &d.Events, o.event(meta))
	case meta.Name == "":
	case meta.Kind == "Pod":
		if owner, ok := o.owner(meta.Name); ok {
			keep(r, &d.Pods, r.pod(o, meta, owner))
		}
	case meta.Kind == "Node", meta.Kind == "PodGroup":
		keep(r, &d.Statuses, &Status{meta, o.conditions()})
	case meta.Kind == "ConfigMap":
		keep(r, &d.ConfigMaps, &ConfigMap{meta, o.stringMap("data"), o.stringMap("binaryData")})
	case meta.Kind == "Secret":
		for _, value := range o.stringMap("data") {
			decoded, _ := base64.StdEncoding.DecodeString(value)
			d.SecretValues = append(d.SecretValues, value, string(decoded))
		}
		for _, value := range o.stringMap("stringData") {
			d.SecretValues = append(d.SecretValues, value)
		}
	case RolesKey(meta.Kind) != "":
		keep(r, &d.Jobs, r.job(o, meta))
	}
}

type identity struct{ kind, namespace, name, uid string }

// keep adds an object. Of two copies of one, it keeps the later version.
func keep[T interface{ meta() *Meta }](r *reader, list *[]T, object T) {
	m := object.meta()
	id := identity{m.Kind, m.Namespace, m.Name, m.UID}
	if i, seen := r.seen[id]; !seen || m.Name == "" {
		r.seen[id], *list = len(*list), append(*list, object)
	} else if m.version >= (*list)[i].meta().version {
		(*list)[i] = object
	}
}

func (o object) conditions() (conditions []Condition) {
	for _, item := range o.Key("status", "conditions").Items() {
		c := o.within(item)
		status := c.text("status")
		if strings.EqualFold(status, "true") {
			status = "True"
		}
		conditions = append(conditions, Condition{
			Type: c.text("type"), Status: status, Reason: c.text("reason"), Message: c.text("message"),
			Time: cmp.Or(c.time("lastTransitionTime"), c.time("lastUpdateTime")), Source: o.source(item),
		})
	}
	return conditions
}

func (o object) event(meta Meta) *Event {
	about := o.within(o.Key("involvedObject"))
	if !about.Set() {
		about = o.within(o.Key("regarding"))
	}
	e := &Event{
		Meta: meta, Reason: o.text("reason"), Message: cmp.Or(o.text("message"), o.text("note")), Warning: o.text("type") == "Warning",
		About: Meta{Kind: about.text("kind"), Namespace: cmp.Or(about.text("namespace"), meta.Namespace), Name: about.text("name"), UID: about.text("uid")},
		First: cmp.Or(o.time("firstTimestamp"), o.time("deprecatedFirstTimestamp"), o.time("eventTime")),
		Last:  cmp.Or(o.time("series", "lastObservedTime"), o.time("lastTimestamp"), o.time("deprecatedLastTimestamp")),
		Count: max(o.number("count"), o.number("deprecatedCount"), o.number("series", "count"), 1),
	}
	// Most of a cluster's times are whole seconds, so a finer one would seem later than it was.
	e.First = cmp.Or(e.First, e.Last, meta.Created).Truncate(time.Second)
	e.Last = cmp.Or(e.Last, e.First).Truncate(time.Second)
	if list, name, ok := strings.Cut(about.text("fieldPath"), "{"); ok {
		e.Container, e.Init = strings.TrimSuffix(name, "}"), list == "spec.initContainers"
	}
	return e
}

// asJSON receives a value in JSON.
type asJSON struct{ text []byte }

func (j *asJSON) UnmarshalJSON(text []byte) error {
	j.text = text
	return nil
}

func (r *reader) job(o object, meta Meta) *Job {
	var spec asJSON
	r.decode(o, o.Key("spec"), &spec)
	job := &Job{
		Meta: meta, APIVersion: o.text("apiVersion"), Labels: o.stringMap("metadata", "labels"), Spec: spec.text,
		RolesKey: RolesKey(meta.Kind), Conditions: o.conditions(), Started: o.time("status", "startTime"),
		Deadline: time.Second * time.Duration(cmp.Or(o.number("spec", "runPolicy", "activeDeadlineSeconds"), o.number("spec", "activeDeadlineSeconds"))),
	}
	for _, at := range o.Key("spec", job.RolesKey).Children() {
		role := Role{Type: at.Name(), Restart: at.Key("restartPolicy").Text(), Replicas: 1}
		if at.Key("replicas").Set() {
			role.Replicas = o.within(at).number("replicas")
		}
		r.left.decoded -= int64(reflect.TypeFor[Role]().Size())
		r.decode(o, at.Key("template"), &role.Template)
		job.Roles = append(job.Roles, role)
	}
	return job
}

func (r *reader) pod(o object, meta Meta, owner Owner) *Pod {
	pod := &Pod{Meta: meta, Owner: owner, StatusSource: o.source(o.Key("status")), Sources: map[string]Source{}, Conditions: o.conditions()}
	r.left.decoded -= int64(reflect.TypeFor[Pod]().Size())
	restoreTypes(o.Key("metadata"))
	restoreTypes(o.Key("status"))
	r.decode(o, o.Key("metadata"), &pod.Object.ObjectMeta)
	r.decode(o, o.Key("spec"), &pod.Object.Spec)
	r.decode(o, o.Key("status"), &pod.Object.Status)
	pod.Object.ManagedFields, pod.Object.Status.Conditions = nil, nil
	for _, list := range []string{"initContainerStatuses", "containerStatuses"} {
		for _, at := range o.Key("status", list).Items() {
			pod.Sources[at.Key("name").Text()] = o.source(at)
		}
	}
	return pod
}

// restoreTypes undoes what other tools make of exit codes and times as they rewrite a dump.
func restoreTypes(at *document.Place) {
	for _, child := range at.Children() {
		switch name, text := child.Name(), child.Text(); {
		case !child.Is(document.String):
			restoreTypes(child)
		case name == "exitCode" || name == "restartCount":
			if number, err := strconv.Atoi(text); err == nil {
				child.Put(number, "")
			}
		case strings.HasSuffix(name, "At") || strings.HasSuffix(name, "Time") || strings.HasSuffix(name, "Timestamp"):
			if t := parseTime(text); !t.IsZero() {
				child.Put(t.Format(time.RFC3339Nano), "")
			}
		}
	}
}

func (r *reader) decode(o object, at *document.Place, target any) {
	for _, key := range []string{"containers", "initContainers", "containerStatuses", "initContainerStatuses"} {
		if max(at.Key(key).Len(), at.Key("spec", key).Len()) > maxContainers {
			r.problem("%s at %s, which is over the limit of %d containers", at.Path(), o.source(at), maxContainers)
			return
		}
	}
	r.left.decoded -= document.Decode(at, target, lenient{r, o})
}

// lenient passes over the fields of other Kubernetes versions.
type lenient struct {
	*reader
	object object
}

// Invalid leaves out the message, which quotes a value that may be a credential.
func (l lenient) Invalid(at *document.Place, _ string) {
	if !strings.Contains(at.Path(), "conditions[") { // those are read as text
		l.problem("%s at %s, whose value is of the wrong type", at.Path(), l.object.source(at))
	}
}

func (lenient) Unknown(*document.Place, string) {}
func (lenient) Duplicate(*document.Place, int)  {}
