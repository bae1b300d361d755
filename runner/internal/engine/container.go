package engine

import (
	"fmt"
	"io/fs"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// The labels that tie a container, volume or network to its record.
const (
	LabelRun       = "tfrun.run"
	LabelRole      = "tfrun.role"
	LabelIndex     = "tfrun.index"
	LabelContainer = "tfrun.container"
	LabelAttempt   = "tfrun.attempt"
)

// Holder is the name of the container that only keeps a pod's namespaces and
// memory volumes alive. No container of a manifest can have it. The engine
// supplies its image and command.
const Holder = "_pod"

// ID names one start of one container of a replica.
type ID struct {
	Run       string
	Role      string
	Index     int
	Container string
	Attempt   int
}

// Name is the container's name in its engine. It is unique, so a repeated
// Create can't make a twin.
func (id ID) Name() string {
	return fmt.Sprintf("tfrun-%s-%s-%d-%s-%d", id.Run, id.Role, id.Index, id.Container, id.Attempt)
}

// Labels gives the ID in the form that engines store.
func (id ID) Labels() map[string]string {
	return map[string]string{
		LabelRun:       id.Run,
		LabelRole:      id.Role,
		LabelIndex:     strconv.Itoa(id.Index),
		LabelContainer: id.Container,
		LabelAttempt:   strconv.Itoa(id.Attempt),
	}
}

// ParseLabels is the reverse of Labels. A missing or bad number becomes -1.
func ParseLabels(labels map[string]string) ID {
	number := func(key string) int {
		n, err := strconv.Atoi(labels[key])
		if err != nil || n < 0 {
			return -1
		}
		return n
	}
	return ID{
		Run:       labels[LabelRun],
		Role:      strings.ToLower(labels[LabelRole]),
		Index:     number(LabelIndex),
		Container: labels[LabelContainer],
		Attempt:   number(LabelAttempt),
	}
}

// Container is all that an engine needs to run one container.
type Container struct {
	ID  ID
	Pod Pod

	Image string // an Image.ID
	// Command replaces the image's entrypoint and drops its arguments; Args
	// replaces only those, as in Kubernetes.
	Command, Args []string
	Env           []string // NAME=value, each name once
	WorkingDir    string   // made if the image lacks it
	Stdin, TTY    bool
	Mounts        []Mount
	// MessagePath is a file that anyone may write. Status.Message has its end.
	MessagePath string

	CPURequestMilli int64 // a weight under contention
	CPULimitMilli   int64 // 0: none
	MemoryLimit     int64 // bytes, swap included; 0: none
	// GPUs are the UUIDs of the only cards that the container sees.
	GPUs []string

	Security Security
	// Claim, if set, is the content of the run's claim, which the container then
	// keeps from being pruned or taken for stale.
	Claim string
}

// Pod is what the containers of one replica share.
type Pod struct {
	// Holder is the name of the pod's holder, whose namespaces the other
	// containers join. Without one, the pod's only container has its own.
	Holder   string
	Hostname string
	// Subnet is the run's network and Address the pod's place in it. Both are
	// zero on the host's network.
	Subnet  netip.Prefix
	Address netip.Addr
	Hosts   []Host
	ShmSize int64
	Publish []PublishedPort

	HostPID, HostIPC bool
	Sysctls          map[string]string
}

// Host is one line of a hosts file.
type Host struct {
	Address netip.Addr
	Names   []string
}

// PublishedPort makes a pod's TCP port answer on the machine's loopback.
type PublishedPort struct{ Port, Local int }

// Mount puts a host path or a volume into a container.
type Mount struct {
	Path     string
	ReadOnly bool
	// HostPath is a path on the engine's machine. With MakeDir, it is made as a
	// directory if it is missing; otherwise that is an error.
	HostPath string
	MakeDir  bool
	// Volume is set instead of HostPath.
	Volume *Volume
	// SubPath mounts only that part, made as a directory if it is missing. A
	// link that leads out of the volume is an error.
	SubPath string
}

// Volume is a directory that the engine keeps until RemoveVolume or RemoveRun.
// It starts empty but for Files, whatever the image has at its mount path.
type Volume struct {
	Name string // unique within the run
	// Memory keeps it off the disk, in at most Size bytes (0: no limit of its
	// own). Its pod then has a holder, which mounts it.
	Memory bool
	Size   int64
	Mode   fs.FileMode // of its top directory; may have fs.ModeSetgid
	Group  int         // owns the directory and the files
	Files  []File
}

// File is a file that a volume starts with.
type File struct {
	Path string // relative, with slashes
	Mode fs.FileMode
	Data []byte
}

// Security is a container's security context. The zero value is a cluster's default.
type Security struct {
	User, Group      *int64 // nil: the image's
	Groups           []int64
	Privileged       bool
	ReadOnlyRoot     bool
	NoNewPrivileges  bool
	CapAdd, CapDrop  []string
	SeccompByDefault bool // the engine's own profile; a cluster applies none
}

// Snapshot is what an engine has of one run.
type Snapshot struct {
	// Epoch changes when the engine has restarted in a way that stops
	// containers. An exit seen under a new epoch is not the program's own.
	Epoch      string
	Containers []Status
}

// State is where a container is in its life.
type State int

// The states, in the only order that a container passes through them.
const (
	Created State = iota
	Running
	Exited
)

// Status is what an engine knows of one container.
type Status struct {
	Name  string
	ID    ID // from its labels
	State State

	StartedAt, FinishedAt time.Time
	ExitCode              int
	// OOMKilled says that some process of it was; the exit code tells whether that mattered.
	OOMKilled bool
	// Signalled says that someone, tfrun included, stopped it through the engine.
	Signalled bool
	// StartError is why its program never ran. The exit code is then ExitStartError.
	StartError string
	// Message is the last MaxMessage bytes of Container.MessagePath, once it has exited.
	Message string
}

const (
	// ExitKilled is the exit code after SIGKILL.
	ExitKilled = 137
	// ExitStartError is the kubelet's for a program that never ran.
	ExitStartError = 128
	// MaxMessage is the kubelet's limit on a termination message.
	MaxMessage = 4 << 10
)
