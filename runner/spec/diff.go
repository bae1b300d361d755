package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/internal/document"
)

// unordered names the lists whose order means nothing, and the field that tells their items apart.
var unordered = map[string]string{"volumes": "name", "volumeMounts": "mountPath", "ports": "name", "env": "name"}

// Diff lists how two jobs differ, in lines like "spec.tfReplicaSpecs.Worker.replicas: 2 -> 3".
// It is empty exactly when they are the same job.
func Diff(before, after *Job) []string {
	if before.Kind != after.Kind {
		return []string{printable(fmt.Sprintf("kind: %s -> %s", before.Kind, after.Kind))}
	}
	return diffValues("", "", identity(before), identity(after))
}

// identity is a job's manifest, less the defaults that normalise keeps
// because spelling them out can matter to tfrun's timing or to a cluster's add-ons.
func identity(job *Job) map[string]any {
	job = job.DeepCopy()
	if s := job.Cluster.SchedulingPolicy; s != nil {
		dropDefault(&s.Queue, "default")
		dropValue(&s.MinAvailable, int32(len(job.Replicas())))
	}
	if e := job.Elastic; e != nil {
		dropDefault(&e.RdzvHost, job.PodName(Replica{Role: roleWorker}))
		dropValue(&e.RdzvPort, int32(job.Port(roleWorker)))
	}
	for i := range job.Roles {
		role := &job.Roles[i]
		if !job.knows(role.Name) {
			role.Type = role.Name
		}
		dropValue(&role.Template.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		dropDefault(&role.Template.Spec.ServiceAccountName, "default")
	}
	job.normalise()
	return job.Manifest()
}

// diffValues compares what two manifests have at path, which ends in key.
func diffValues(path, key string, before, after any) []string {
	if reflect.DeepEqual(before, after) {
		return nil
	}
	var lines []string
	beforeMap, wasMap := before.(map[string]any)
	afterMap, isMap := after.(map[string]any)
	if wasMap && isMap {
		for _, key := range keysOfBoth(beforeMap, afterMap) {
			lines = append(lines, diffValues(document.JoinKey(path, key), key, beforeMap[key], afterMap[key])...)
		}
		return lines
	}

	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	beforeMap, wasKeyed := byIdentity(key, beforeList)
	afterMap, isKeyed := byIdentity(key, afterList)
	switch {
	case (wasList || isList) && wasKeyed && isKeyed:
		for _, name := range keysOfBoth(beforeMap, afterMap) {
			lines = append(lines, diffValues(path+"["+name+"]", "", beforeMap[name], afterMap[name])...)
		}
	case wasList && isList && len(beforeList) == len(afterList):
		for i := range beforeList {
			lines = append(lines, diffValues(fmt.Sprintf("%s[%d]", path, i), "", beforeList[i], afterList[i])...)
		}
	default:
		lines = append(lines, printable(path+": "+contrast(show(before), show(after))))
	}
	return lines
}

// byIdentity makes a map of a list, unless its order matters.
func byIdentity(key string, list []any) (items map[string]any, ok bool) {
	field, ok := unordered[key]
	items = map[string]any{}
	for _, item := range list {
		fields, _ := item.(map[string]any)
		name, _ := fields[field].(string)
		value, _ := fields["value"].(string)
		// A variable sees only those before it.
		if items[name] != nil || strings.Contains(value, "$(") {
			return nil, false
		}
		items[name] = item
	}
	return items, ok
}

func keysOfBoth(a, b map[string]any) []string {
	keys := slices.AppendSeq(sortedKeys(a), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func show(value any) []rune {
	if value == nil {
		return []rune("(none)")
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It came from JSON.
	return []rune(strings.TrimSpace(text.String()))
}

// contrast cuts long values, such as scripts, down to where they begin to differ.
func contrast(before, after []rune) string {
	const width, lead = 120, 30
	start := 0
	if max(len(before), len(after)) > width {
		for start < min(len(before), len(after)) && before[start] == after[start] {
			start++
		}
		start = max(start-lead, 0)
	}
	excerpt := func(text []rune) string {
		part := string(text[start:min(start+width, len(text))])
		if start > 0 {
			part = "..." + part
		}
		if start+width < len(text) {
			part += "..."
		}
		return part
	}
	return excerpt(before) + " -> " + excerpt(after)
}
