package pod

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/spec"
)

// maxText is twice what a manifest can spell out. Without a limit, a few
// variables that each repeat the one before would fill any memory.
const maxText = 64 << 20

var errTooMuchText = fmt.Errorf("it takes the job's commands, args, env and downward API files, with each $(NAME) filled in, over the limit of %d MiB; keep data in a ConfigMap's volume", maxText>>20)

// environment is a set of variables that remembers their order.
type environment struct {
	names  []string
	values map[string]string
	// made counts the text that was made for the container. Past maxText, nothing more is.
	made int
}

func newEnvironment() *environment { return &environment{values: map[string]string{}} }

func (e *environment) overflows() bool { return e.made > maxText }

// spend counts some text, and gives it back if it is within the limit.
func (e *environment) spend(text string) string {
	if e.made += len(text); e.overflows() {
		return ""
	}
	return text
}

func (e *environment) set(name, value string) {
	if _, known := e.values[name]; !known {
		e.names = append(e.names, name)
	}
	e.made += len(name)
	e.values[name] = value
}

func (e *environment) list() []string {
	list := make([]string, len(e.names))
	for i, name := range e.names {
		list[i] = name + "=" + e.values[name]
	}
	return list
}

// expand replaces each $(NAME) that is known, in one pass, and turns $$ into $.
func (e *environment) expand(text string) string {
	var out strings.Builder
	write := func(text string) { out.WriteString(e.spend(text)) }
	// Only before the last ")" is it worth looking for one.
	afterLast := len(text) - 1 - strings.LastIndexByte(text, ')')
	for {
		before, rest, found := strings.Cut(text, "$")
		write(before)
		if !found {
			return out.String()
		}
		if !strings.HasPrefix(rest, "(") || len(rest) <= afterLast {
			write("$")
			text = strings.TrimPrefix(rest, "$")
			continue
		}
		name, after, _ := strings.Cut(rest[1:], ")")
		value, known := e.values[name]
		if !known {
			value = "$(" + name + ")"
		}
		write(value)
		text = after
	}
}

func (e *environment) expandAll(texts []string) []string {
	var expanded []string
	for _, text := range texts {
		expanded = append(expanded, e.expand(text))
	}
	return expanded
}

// ProbeCommand expands an exec probe's command as the kubelet does: from the
// values as they are written in env, so that one with valueFrom is empty.
func (s Slot) ProbeCommand(probe *corev1.ExecAction) []string {
	env := newEnvironment()
	for _, v := range s.Container.Env {
		env.set(v.Name, v.Value)
	}
	return env.expandAll(probe.Command)
}

// Injected is what a replica's main container gets beyond its own variables.
// A value that only a running pod has is described in words.
func (g *Gang) Injected(r spec.Replica) map[string]string {
	p := g.pod(r)
	slots := Slots(g.Job, p.role, g.Isolated)
	env := newEnvironment()
	for _, v := range p.injected(slots[slices.IndexFunc(slots, func(s Slot) bool { return s.Kind == Main })]) {
		if v.ValueFrom != nil && v.ValueFrom.FieldRef != nil {
			v.Value = "<" + v.ValueFrom.FieldRef.FieldPath + ">"
		}
		env.set(v.Name, env.expand(v.Value))
	}
	return env.values
}

// injected is what the operator, then tfrun, appends to a container's own variables.
func (p pod) injected(slot Slot) []corev1.EnvVar {
	if slot.Kind != Main && slot.Kind != Plain {
		return nil
	}
	defaults := p.interfaceEnv()
	if gpus := slot.Container.Resources.Limits[spec.ResourceGPU]; p.GPUShare > 1 && !gpus.IsZero() {
		// By default, the first TensorFlow or JAX process on a card takes nearly all its memory.
		defaults = append(defaults, corev1.EnvVar{Name: "TF_FORCE_GPU_ALLOW_GROWTH", Value: "true"}, corev1.EnvVar{Name: "XLA_PYTHON_CLIENT_PREALLOCATE", Value: "false"})
	}
	defaults = slices.DeleteFunc(defaults, func(v corev1.EnvVar) bool { return p.sets(slot.Container, v.Name) })
	return append(p.Job.Env(p.replica, slot.Name, p.endpoints()), defaults...)
}

// sets reports whether the manifest gives a container that variable.
func (p pod) sets(c *corev1.Container, name string) bool {
	return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name }) ||
		slices.ContainsFunc(c.EnvFrom, func(from corev1.EnvFromSource) bool {
			key, prefixed := strings.CutPrefix(name, from.Prefix)
			_, found := p.data(from)[key]
			return prefixed && found
		})
}

// data is nil for an object that is optional and missing. Any other was refused at submission.
func (p pod) data(from corev1.EnvFromSource) map[string][]byte {
	switch {
	case from.ConfigMapRef != nil:
		return p.Objects.ConfigMaps[from.ConfigMapRef.Name]
	case from.SecretRef != nil:
		return p.Objects.Secrets[from.SecretRef.Name]
	}
	return nil
}

// setEnv works out a container's variables. Each value sees only those before it.
func (p pod) setEnv(env *environment, run string, slot Slot) error {
	for _, from := range slot.Container.EnvFrom {
		data := p.data(from)
		for _, key := range slices.Sorted(maps.Keys(data)) {
			// Binary data can be a file, but no variable.
			if !env.overflows() && !bytes.ContainsRune(data[key], 0) {
				env.set(from.Prefix+key, env.spend(string(data[key])))
			}
		}
	}
	for _, v := range slices.Concat(slot.Container.Env, p.injected(slot)) {
		if env.overflows() {
			return errTooMuchText
		}
		if v.ValueFrom == nil {
			env.set(v.Name, env.expand(v.Value))
			continue
		}
		value, found, err := p.valueFrom(run, slot.Container, v.ValueFrom)
		if strings.ContainsRune(value, 0) {
			err = errors.New("its value has a NUL byte; mount it as a file instead")
		}
		if err != nil {
			return fmt.Errorf("env %s: %w", v.Name, err)
		}
		if found {
			env.set(v.Name, env.spend(value))
		}
	}
	return nil
}

func (p pod) valueFrom(run string, c *corev1.Container, from *corev1.EnvVarSource) (value string, found bool, err error) {
	var data []byte
	switch {
	case from.FieldRef != nil:
		value, err = p.field(run, from.FieldRef.FieldPath)
		return value, true, err
	case from.ResourceFieldRef != nil:
		value, err = p.resource(c, from.ResourceFieldRef)
		return value, true, err
	case from.ConfigMapKeyRef != nil:
		data, found = p.Objects.ConfigMaps[from.ConfigMapKeyRef.Name][from.ConfigMapKeyRef.Key]
	case from.SecretKeyRef != nil:
		data, found = p.Objects.Secrets[from.SecretKeyRef.Name][from.SecretKeyRef.Key]
	}
	return string(data), found, nil
}
