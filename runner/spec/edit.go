package spec

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// applyEdits changes a job's document before it is decoded. So a flag can mend
// a value that would be refused, and what a flag sets is checked like the rest.
func (r *reader) applyEdits(e *edits, flags *reader, t traits, job *place) {
	if at := job.Key("metadata", "name"); e.name != "" {
		at.Put(e.name, flagName)
		r.inform(at, Changed, "is %s, by %s", quote(e.name), flagName)
	}
	rolesAt := job.Key("spec", t.rolesKey)
	if !rolesAt.Is(document.Map) {
		return // which is reported when it is decoded
	}
	r.editReplicas(e, flags, job.Key("spec"), rolesAt)
	pods := podsOf(rolesAt)
	r.editImages(e, flags, t, pods)
	for _, pod := range pods {
		if main := mainOf(t, pod); main != nil {
			r.editEnv(e, main.Key("env"))
		}
		for _, target := range sortedKeys(e.mounts) {
			r.addMount(pod, target, e.mounts[target])
		}
		for _, c := range containersOf(pod) {
			for i, id := range e.ids {
				at := c.Key("securityContext", []string{"runAsUser", "runAsGroup"}[i])
				at.Put(id, flagUser)
				r.inform(at, Changed, "is %d, by %s", id, flagUser)
			}
		}
	}
}

func podsOf(roles *place) (pods []*place) {
	for _, key := range roles.Keys() {
		if pod := roles.Key(key, "template", "spec"); pod.Is(document.Map) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func containersOf(pod *place) []*place {
	all := slices.Concat(pod.Key("initContainers").Items(), pod.Key("containers").Items())
	return slices.DeleteFunc(all, func(c *place) bool { return !c.Is(document.Map) })
}

func mainOf(t traits, pod *place) *place {
	for _, c := range pod.Key("containers").Items() {
		if c.Key("name").Text() == t.container {
			return c
		}
	}
	return nil
}

// adoptMain is for the jobs of another API group, whose operator has its own name for the main container.
func (r *reader) adoptMain(t traits, pod *place) {
	at := pod.Key("containers").Index(0).Key("name")
	if mainOf(t, pod) == nil && at.Is(document.String) {
		r.warn(at, Changed, "%s is read as %q, the name that Kubeflow's operator needs for the container that trains", quote(at.Text()), t.container)
		at.Put(t.container, "")
		renameReferences(pod, at.Text(), t.container)
	}
}

func renameReferences(at *place, from, to string) {
	if name := at.Key("resourceFieldRef", "containerName"); name.Text() == from {
		name.Put(to, "")
	}
	for _, child := range at.Children() {
		renameReferences(child, from, to)
	}
}

func (r *reader) editReplicas(e *edits, flags *reader, spec, roles *place) {
	keys := slices.DeleteFunc(roles.Keys(), func(key string) bool { return !roles.Key(key).Set() })
	for _, role := range sortedKeys(e.replicas) {
		i := slices.IndexFunc(keys, func(key string) bool { return strings.ToLower(key) == role })
		if i < 0 {
			flags.refuseFlag(flagReplicas, "the job has no role %s; %s", quote(role), suggest(document.Closest(role, keys), "it has "+listed(keys)))
			continue
		}
		at, count := roles.Key(keys[i], "replicas"), e.replicas[role]
		at.Put(count, flagReplicas)
		r.inform(at, Changed, "is %d, by %s", count, flagReplicas)
		if role == roleWorker && count > 0 {
			r.widenElastic(spec.Key("elasticPolicy"), count)
		}
	}
}

// widenElastic makes an elastic job's bounds take in a new number of workers, for which its rendezvous would wait for ever.
func (r *reader) widenElastic(at *place, workers int) {
	least, leastErr := strconv.Atoi(at.Key("minReplicas").Text())
	most, mostErr := strconv.Atoi(at.Key("maxReplicas").Text())
	switch {
	case leastErr != nil && mostErr != nil:
		return
	case leastErr != nil:
		least = most
	case mostErr != nil:
		most = least
	}
	if workers < least || workers > most {
		least, most = min(least, workers), max(most, workers)
		at.Key("minReplicas").Put(least, flagReplicas)
		at.Key("maxReplicas").Put(most, flagReplicas)
		r.inform(at, Changed, "allows %d to %d replicas, to suit %s", least, most, flagReplicas)
	}
}

func (r *reader) editImages(e *edits, flags *reader, t traits, pods []*place) {
	unused, images := maps.Clone(e.images), map[string]bool{}
	for _, pod := range pods {
		for _, c := range containersOf(pod) {
			at := c.Key("image")
			images[at.Text()] = true
			image := ""
			if c.Key("name").Text() == t.container {
				image = e.images[""]
			}
			// An OLD with a tag comes after the same one without, and so wins.
			for _, old := range sortedKeys(e.images) {
				if old != "" && namesImage(old, at.Text()) {
					image = e.images[old]
					delete(unused, old)
				}
			}
			if image != "" {
				at.Put(image, flagImage)
				r.inform(at, Changed, "is %s, by %s", quote(image), flagImage)
			}
		}
	}
	delete(unused, "")
	for _, old := range sortedKeys(unused) {
		flags.refuseFlag(flagImage, "the job has no image %s; it has %s", quote(old), listed(sortedKeys(images)))
	}
}

// namesImage takes an OLD without a tag or digest to mean every version.
func namesImage(old, image string) bool {
	wanted, wantedOK := parseImage(old)
	found, foundOK := parseImage(image)
	switch {
	case !wantedOK || !foundOK:
		return old == image
	case reference.IsNameOnly(wanted):
		return wanted.Name() == found.Name()
	}
	return wanted.String() == reference.TagNameOnly(found).String()
}

func (r *reader) editEnv(e *edits, list *place) {
	for _, name := range sortedKeys(e.env) {
		replaceOrAppend(list, map[string]any{"name": name, "value": e.env[name]}, flagEnv, func(v *place) bool { return v.Key("name").Text() == name })
		r.inform(list, Changed, "%s is set by %s", quote(name), flagEnv)
	}
}

// replaceOrAppend returns the items that it replaced.
func replaceOrAppend(list *place, value map[string]any, flag string, matches func(*place) bool) (replaced []*place) {
	for _, item := range list.Items() {
		if matches(item) {
			replaced = append(replaced, item)
			item.Put(value, flag)
		}
	}
	if len(replaced) == 0 {
		list.Append(value, flag)
	}
	return replaced
}

func (r *reader) addMount(pod *place, target string, added addedMount) {
	// The name depends on nothing but the path, so the same flags on the result change nothing.
	sum := sha256.Sum256([]byte(target))
	name := fmt.Sprintf("local-%x", sum[:4])
	mount := map[string]any{"name": name, "mountPath": target, "readOnly": added.readOnly}
	isThere := func(m *place) bool { return path.Join("/", m.Key("mountPath").Text()) == target }

	displaced, kept := map[string]bool{name: true}, map[string]bool{}
	for _, c := range containersOf(pod) {
		for _, old := range replaceOrAppend(c.Key("volumeMounts"), mount, added.flag, isThere) {
			displaced[old.Key("name").Text()] = true
		}
		for _, use := range slices.Concat(c.Key("volumeMounts").Items(), c.Key("volumeDevices").Items()) {
			if !isThere(use) {
				kept[use.Key("name").Text()] = true
			}
		}
	}
	volumes := pod.Key("volumes")
	volumes.Remove(func(v *place) bool { return displaced[v.Key("name").Text()] && !kept[v.Key("name").Text()] })
	volume := maps.Clone(added.source)
	volume["name"] = name
	volumes.Append(volume, added.flag)
	r.inform(volumes, Changed, "every container has %s at %s, by %s", added.what, quote(target), added.flag)
}
