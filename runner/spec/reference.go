package spec

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// use is one place where a pod takes data from a ConfigMap or a Secret.
type use struct {
	objectID
	keys     []string // none for all of them
	optional **bool
	volume   string // "" for variables
	at       *place
}

func (u use) keysIn(data map[string][]byte) []string {
	if len(u.keys) == 0 {
		return sortedKeys(data)
	}
	return u.keys
}

// containersIn gives a pod's init and regular containers, each with its place.
func containersIn(pod *corev1.PodSpec, at *place) iter.Seq2[*corev1.Container, *place] {
	return func(yield func(*corev1.Container, *place) bool) {
		for i := range pod.InitContainers {
			if !yield(&pod.InitContainers[i], at.Key("initContainers").Index(i)) {
				return
			}
		}
		for i := range pod.Containers {
			if !yield(&pod.Containers[i], at.Key("containers").Index(i)) {
				return
			}
		}
	}
}

func usesIn(pod *corev1.PodSpec, podAt *place) (uses []use) {
	volume := ""
	add := func(kind, name string, optional **bool, at *place, keys ...string) {
		uses = append(uses, use{objectID{kind, name}, keys, optional, volume, at})
	}
	for c, containerAt := range containersIn(pod, podAt) {
		for i, from := range c.EnvFrom {
			at := containerAt.Key("envFrom").Index(i)
			if ref := from.ConfigMapRef; ref != nil {
				add(kindConfigMap, ref.Name, &ref.Optional, at.Key("configMapRef"))
			}
			if ref := from.SecretRef; ref != nil {
				add(kindSecret, ref.Name, &ref.Optional, at.Key("secretRef"))
			}
		}
		for i, variable := range c.Env {
			if variable.ValueFrom == nil {
				continue
			}
			at := containerAt.Key("env").Index(i).Key("valueFrom")
			if ref := variable.ValueFrom.ConfigMapKeyRef; ref != nil {
				add(kindConfigMap, ref.Name, &ref.Optional, at.Key("configMapKeyRef"), ref.Key)
			}
			if ref := variable.ValueFrom.SecretKeyRef; ref != nil {
				add(kindSecret, ref.Name, &ref.Optional, at.Key("secretKeyRef"), ref.Key)
			}
		}
	}
	for i, v := range pod.Volumes {
		at := podAt.Key("volumes").Index(i)
		volume = v.Name
		if ref := v.ConfigMap; ref != nil {
			add(kindConfigMap, ref.Name, &ref.Optional, at.Key("configMap"), keysOf(ref.Items)...)
		}
		if ref := v.Secret; ref != nil {
			add(kindSecret, ref.SecretName, &ref.Optional, at.Key("secret"), keysOf(ref.Items)...)
		}
		if v.Projected == nil {
			continue
		}
		for j, source := range v.Projected.Sources {
			sourceAt := at.Key("projected", "sources").Index(j)
			if ref := source.ConfigMap; ref != nil {
				add(kindConfigMap, ref.Name, &ref.Optional, sourceAt.Key("configMap"), keysOf(ref.Items)...)
			}
			if ref := source.Secret; ref != nil {
				add(kindSecret, ref.Name, &ref.Optional, sourceAt.Key("secret"), keysOf(ref.Items)...)
			}
		}
	}
	return uses
}

func keysOf(items []corev1.KeyToPath) (keys []string) {
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	return keys
}

// resolver hands a job the objects that it refers to, and reports each absent thing once.
type resolver struct {
	*reader
	*catalogue
	in       *Input
	reported map[string]bool
	// keys and envBytes are what the uses so far hand to containers.
	keys, envBytes int
}

func (r *resolver) resolvePod(pod *corev1.PodSpec, at *place) {
	mounts := countMounts(pod)
	mounts[""] = 1 // Variables need none.
	for _, u := range usesIn(pod, at) {
		if mounts[u.volume] > 0 && r.afford(u, mounts[u.volume]) {
			r.resolve(u)
		}
	}
	for i, ref := range pod.ImagePullSecrets {
		id := objectID{kindSecret, ref.Name}
		if _, found := r.take(id); !found && ref.Name != "" && r.isNew("pull", id) {
			r.inform(at.Key("imagePullSecrets").Index(i), Missing, "the Secret %s is not in the input, so images are pulled with your own Docker credentials", quote(ref.Name))
		}
	}
}

// afford counts a use so many times. Like an alias, a reference is short, and may stand for a great deal.
func (r *resolver) afford(u use, times int) bool {
	within := func() bool { return r.keys <= document.MaxValues && r.envBytes <= document.MaxTextBytes }
	if !within() {
		return false
	}
	data := r.data[u.objectID]
	r.keys += times * cmp.Or(len(u.keys), len(data))
	if u.volume == "" {
		for _, key := range u.keysIn(data) {
			r.envBytes += len(key) + len(data[key])
		}
	}
	if !within() {
		r.refuse(u.at, "takes what the job uses of ConfigMaps and Secrets over the limit of %d keys, or %d MiB in variables; use each in fewer places",
			document.MaxValues, document.MaxTextBytes>>20)
	}
	return within()
}

func (r *resolver) resolve(u use) {
	data, found := r.take(u.objectID)
	optional := *u.optional != nil && **u.optional
	switch {
	case found:
	case optional:
		if r.isNew("optional", u.objectID) {
			r.inform(u.at, Ignored, "the optional %s %s is not in the input, so the job runs without it", u.kind, quote(u.name))
		}
		return
	default:
		if r.isNew("object", u.objectID) {
			r.lack(u.at, "the %s %s is not in the input%s", u.kind, quote(u.name), r.howToSupply(u.objectID))
		}
		return
	}

	for _, key := range u.keysIn(data) {
		if value, ok := data[key]; !ok && !optional && r.isNew("key "+key, u.objectID) {
			r.lack(u.at, "the %s %s has no key %s; add it there, or set optional: true here", u.kind, quote(u.name), quote(key))
		} else if u.volume == "" && bytes.Contains(value, []byte{0}) {
			r.refuse(u.at, "the key %s of the %s %s has a NUL byte, which no variable can hold; mount it as a file", quote(key), u.kind, quote(u.name))
		}
	}
}

// take copies an object into the Input, if there is one.
func (r *resolver) take(id objectID) (data map[string][]byte, found bool) {
	if data, found = r.data[id]; !found {
		return nil, false
	}
	objects := &r.in.Objects.ConfigMaps
	if id.kind == kindSecret {
		objects = &r.in.Objects.Secrets
	}
	if *objects == nil {
		*objects = map[string]map[string][]byte{}
	}
	(*objects)[id.name] = data
	return data, true
}

func (r *resolver) isNew(what string, id objectID) bool {
	key := fmt.Sprint(what, id)
	seen := r.reported[key]
	r.reported[key] = true
	return !seen
}

func (r *resolver) howToSupply(id objectID) string {
	if namespace, ok := r.elsewhere[id]; ok {
		return fmt.Sprintf(" for the namespace %s, only for %s; give both the same metadata.namespace", quote(r.jobNamespace()), quote(namespace))
	}
	if !dnsName.allows(id.name) {
		return ", and none can have that name; use " + dnsName.advice
	}
	kind := strings.ToLower(id.kind)
	return fmt.Sprintf("; run `kubectl get %s %s -n %s -o yaml > %s.yaml`, or write one, and pass that file too", kind, id.name, r.jobNamespace(), kind)
}
