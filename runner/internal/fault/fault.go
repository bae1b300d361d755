// Package fault reads the values of --fault.
package fault

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Action is what a fault does to its replica.
type Action string

// The actions.
const (
	Kill      Action = "kill"
	Evict     Action = "evict"
	OOM       Action = "oom"
	Pause     Action = "pause"
	Partition Action = "partition"
	Delay     Action = "delay"
)

var actions = []Action{Kill, Evict, OOM, Pause, Partition, Delay}

// Fault fires once: After its replica's start, or After its first log line that matches On.
type Fault struct {
	Action  Action        `json:"action"`
	Replica string        `json:"replica"`
	After   time.Duration `json:"after,omitempty"`
	// For is how long a pause, a partition or a delay lasts. The first two last until the replica ends if it is zero.
	For time.Duration `json:"for,omitempty"`
	On  string        `json:"on,omitempty"`
}

// Parse reads ACTION:REPLICA[,after=D][,for=D][,on=REGEXP].
func Parse(text string) (Fault, error) {
	head, on, hasOn := strings.Cut(text, ",on=")
	action, rest, _ := strings.Cut(head, ":")
	parts := strings.Split(rest, ",")
	f := Fault{Action: Action(action), Replica: strings.ToLower(parts[0]), On: on}
	if !slices.Contains(actions, f.Action) {
		return f, fmt.Errorf("%q is not an action; use one of %v", action, actions)
	}
	if f.Replica == "" {
		return f, fmt.Errorf("it names no replica; write it like %s:worker-1", action)
	}

	durations := map[string]*time.Duration{"after": &f.After, "for": &f.For}
	for _, option := range parts[1:] {
		name, value, _ := strings.Cut(option, "=")
		into := durations[name]
		if into == nil {
			return f, fmt.Errorf("%q is unknown or repeated; the options are after=D, for=D and, last, on=REGEXP", name)
		}
		var err error
		if *into, err = time.ParseDuration(value); err != nil || *into < 0 {
			return f, fmt.Errorf("%s: %q is not a duration; write it like 500ms, 10s or 2m", name, value)
		}
		delete(durations, name)
	}
	if _, err := regexp.Compile(on); err != nil || hasOn && on == "" {
		return f, fmt.Errorf("on: %q is not a regular expression", on)
	}
	return f.settle()
}

// settle refuses options that would do nothing.
func (f Fault) settle() (Fault, error) {
	switch {
	case f.Action == Delay && f.On != "":
		return f, errors.New("a replica that hasn't started has no log, so delay takes no on=")
	case f.Action == Delay && (f.For == 0) == (f.After == 0):
		return f, fmt.Errorf("delay takes one duration; write it like delay:%s,for=10s", f.Replica)
	case f.Action == Delay:
		f.For, f.After = max(f.For, f.After), 0
	case f.For != 0 && !f.Lasts():
		return f, fmt.Errorf("%s happens at once, so it takes no for=", f.Action)
	}
	return f, nil
}

// Lasts reports whether the action is one that is undone again.
func (f Fault) Lasts() bool { return f.Action == Pause || f.Action == Partition }
