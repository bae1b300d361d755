package pod

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// environment is a set of variables that remembers their order.
type environment struct {
	names  []string
	values map[string]string
}

func (e *environment) set(name, value string) {
	if _, known := e.values[name]; !known {
		e.names = append(e.names, name)
	}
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
	for {
		before, rest, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		name, after, closed := strings.Cut(strings.TrimPrefix(rest, "("), ")")
		if !closed || !strings.HasPrefix(rest, "(") {
			out.WriteString("$")
			text = strings.TrimPrefix(rest, "$")
			continue
		}
		value, known := e.values[name]
		if !known {
			value = "$(" + name + ")"
		}
		out.WriteString(value)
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

// injected is what the operator appends to a container's own variables.
func (p pod) injected(slot Slot) []corev1.EnvVar {
	if slot.Kind != Main && slot.Kind != Plain {
		return nil
	}
	return p.Job.Env(p.replica, slot.Name, p.endpoints())
}

// env works out a container's variables. Each value sees only those before it.
func (p pod) env(run string, slot Slot) (*environment, error) {
	env := &environment{values: map[string]string{}}
	for _, v := range slices.Concat(slot.Container.Env, p.injected(slot)) {
		if v.ValueFrom == nil {
			env.set(v.Name, env.expand(v.Value))
			continue
		}
		value, found, err := p.valueFrom(run, slot.Container, v.ValueFrom)
		if err != nil {
			return nil, fmt.Errorf("env %s: %w", v.Name, err)
		}
		if found {
			env.set(v.Name, value)
		}
	}
	return env, nil
}

func (p pod) valueFrom(run string, c *corev1.Container, from *corev1.EnvVarSource) (value string, found bool, err error) {
	switch {
	case from.FieldRef != nil:
		value, err = p.field(run, from.FieldRef.FieldPath)
	case from.ResourceFieldRef != nil:
		value, err = p.resource(c, from.ResourceFieldRef)
	default:
		return "", false, nil
	}
	return value, true, err
}
