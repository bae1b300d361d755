// Package scheduler decides which gangs of a queue run now, and where. It is a
// function of plain values: equal input gives equal decisions, and no input is changed.
package scheduler

import corev1 "k8s.io/api/core/v1"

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
	Name string `json:"name"`
	// Machine is the same for the virtual nodes of one machine.
	Machine string `json:"machine,omitempty"`
	// Capacity limits ephemeral storage and huge pages only if it names them.
	// Of any other resource that it doesn't name, the node has none.
	Capacity Resources `json:"capacity"`
	// GPUs are the UUIDs of its cards. A plan may have fewer than Capacity says.
	GPUs   []string          `json:"gpus,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Taints []corev1.Taint    `json:"taints,omitempty"`
}

// Task is one replica of a gang.
type Task struct {
	Name     string
	Requests Resources
	// Labels are what pod anti-affinity selects.
	Labels map[string]string
	// Rules is nil for a task that may run on any node, even a tainted one.
	// The tasks of one role share one pointer.
	Rules *Rules
}

// Rules say where a task may run. Of Affinity, what counts is the required
// node affinity, and the required pod anti-affinity by host.
type Rules struct {
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Affinity     *corev1.Affinity    `json:"affinity,omitempty"`
	Tolerations  []corev1.Toleration `json:"tolerations,omitempty"`
}

// Gang is a set of tasks that run all together or not at all.
type Gang struct {
	ID        string
	Name      string
	Namespace string
	Priority  int
	// Sequence is lower for an older gang.
	Sequence uint64
	// Preempt lets it send gangs of lower priority back to the queue.
	Preempt bool
	// UseBusyGPUs lets it have cards that a Program holds.
	UseBusyGPUs bool
	// GPUShare above 1 lets each card go to that many of its tasks.
	GPUShare int
	Tasks    []Task
	// Nodes are its own, since the runs of one store may have different lists.
	Nodes []Node
}

// HolderKind says what may be done about a holding.
type HolderKind int

// The kinds of holder.
const (
	// Own is a run of this store, which may be preempted.
	Own HolderKind = iota
	// Leaving is a run of this store that is already on its way out.
	Leaving
	// Foreign is a run of another store.
	Foreign
	// Program is a process outside tfrun that computes on a GPU.
	Program
)

// Holding is what one task has reserved.
type Holding struct {
	// Gang is the run's id.
	Gang string
	// Holder is for people: "mnist (run 3abc)", "python (pid 12)".
	Holder    string
	Task      string
	Node      string
	Machine   string
	Resources Resources
	GPUs      []string
	Namespace string
	Labels    map[string]string
	Rules     *Rules
	Priority  int
	Sequence  uint64
	Kind      HolderKind
}

// Decision is the answer for one gang of the queue.
type Decision struct {
	// Position is the place in the queue, from 1.
	Position int
	// Placement has a holding for each task, in their order, if the gang runs now. Otherwise it is nil.
	Placement []Holding
	// Impossible says that the gang is proven not to fit even if nothing else ran.
	Impossible bool
	// Message is why the gang doesn't run now. It stays the same while the wait does.
	Message string
	// Preempt has the ids of the runs to send back to the queue, after which the gang fits.
	Preempt []string
}

// Usage is a node with what is left of it.
type Usage struct {
	Node
	// Free has an amount for each resource of Capacity.
	Free Resources
	// Holders are the holdings on each of the node's cards, by UUID. A free card has none.
	Holders map[string][]Holding
}
