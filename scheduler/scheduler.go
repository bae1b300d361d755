// Package scheduler decides which gangs of a queue run now, and where. It is a
// function of plain values: equal input gives equal decisions.
package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The resources that need special care. Any other name is simply counted.
const (
	CPU    = "cpu"
	Memory = "memory"
	GPU    = "nvidia.com/gpu"
)

// Resources are amounts by name: thousandths for CPU, whole units for the rest.
type Resources map[string]int64

// Node is a place where tasks run. Its JSON form is stored with each run.
type Node struct {
	Name     string    `json:"name"`
	Machine  string    `json:"machine,omitempty"`
	Capacity Resources `json:"capacity"`
	// GPUs are the UUIDs of its cards.
	GPUs []string `json:"gpus,omitempty"`
}

// Task is one replica of a gang.
type Task struct {
	Name     string
	Requests Resources
}

// Gang is a set of tasks that run all together or not at all.
type Gang struct {
	ID    string
	Tasks []Task
}

// Holding is what one task has reserved.
type Holding struct {
	Task      string
	Node      string
	Machine   string
	Resources Resources
	GPUs      []string
}

// Decision is the answer for one gang of the queue.
type Decision struct {
	// Placement has a holding for each task, in their order, if the gang runs now.
	Placement []Holding
	// Impossible says that the gang wouldn't fit even if nothing else ran.
	Impossible bool
	// Message is why the gang doesn't run now.
	Message string
}

// Schedule answers for each gang of the queue, which is in order of precedence.
// A gang overtakes only with capacity that no earlier one is waiting for.
func Schedule(node Node, holdings []Holding, queue []Gang) []Decision {
	free, gpus := maps.Clone(node.Capacity), slices.Clone(node.GPUs)
	take := func(resources Resources, held []string) {
		for name, amount := range resources {
			free[name] = max(free[name]-amount, 0)
		}
		gpus = slices.DeleteFunc(gpus, func(uuid string) bool { return slices.Contains(held, uuid) })
	}
	for _, h := range holdings {
		if h.Machine == node.Machine {
			take(h.Resources, h.GPUs)
		}
	}

	decisions := make([]Decision, len(queue))
	for i, gang := range queue {
		need := gang.total()
		if message := shortfall(need, node.Capacity, "there is"); message != "" {
			decisions[i] = Decision{Impossible: true, Message: message}
			continue
		}
		if message := shortfall(need, free, "what is free is"); message != "" {
			decisions[i] = Decision{Message: message}
			take(need, nil)
			continue
		}
		for _, task := range gang.Tasks {
			h := Holding{Task: task.Name, Node: node.Name, Machine: node.Machine, Resources: task.Requests}
			h.GPUs = slices.Clone(gpus[:task.Requests[GPU]])
			take(h.Resources, h.GPUs)
			decisions[i].Placement = append(decisions[i].Placement, h)
		}
	}
	return decisions
}

func (g Gang) total() Resources {
	total := Resources{}
	for _, task := range g.Tasks {
		for name, amount := range task.Requests {
			total[name] += amount
		}
	}
	return total
}

func shortfall(need, have Resources, verb string) string {
	var short []string
	for _, name := range slices.Sorted(maps.Keys(need)) {
		if need[name] > have[name] {
			short = append(short, fmt.Sprintf("the gang needs %s %s, and %s %s", format(name, need[name]), name, verb, format(name, have[name])))
		}
	}
	return strings.Join(short, "; ")
}

func format(name string, amount int64) string {
	switch name {
	case CPU:
		return fmt.Sprintf("%g", float64(amount)/1000)
	case Memory:
		return fmt.Sprintf("%.1fGi", float64(amount)/(1<<30))
	}
	return fmt.Sprint(amount)
}
