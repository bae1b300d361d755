// Package engine is what tfrun needs from a thing that runs containers.
//
// Every method that changes something is safe to repeat, because a supervisor
// may die between an action and the record of it. Package enginetest holds the
// contract that each implementation passes.
package engine

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"
)

// Engine runs the containers of one machine. It is safe for concurrent use.
type Engine interface {
	Images
	Containers
	Access
	Claims

	// Info describes the machine and what the engine can do on it.
	Info(ctx context.Context) (Info, error)
	// CreateNetwork gives a run a private network with room for that many
	// replicas (see Address), or returns the subnet of the one that it has.
	CreateNetwork(ctx context.Context, run string, replicas int) (netip.Prefix, error)
	// RemoveNetwork deletes a run's network, if it has one, and leaves its stopped containers.
	RemoveNetwork(ctx context.Context, run string) error
	// RemoveVolume deletes a volume that no container mounts any more.
	RemoveVolume(ctx context.Context, run, name string) error
	// RemoveRun deletes all that is left of a run: containers, volumes, claim and network.
	RemoveRun(ctx context.Context, run string) error
	Close() error
}

// Images finds, fetches and copies images. An engine that is not Info.Isolated
// has none: all but Image return errors.ErrUnsupported.
type Images interface {
	// Image looks a reference up locally. It returns ErrNotFound for one that is absent.
	Image(ctx context.Context, ref string) (Image, error)
	// Pull fetches an image. It tries each dockerConfig (the content of a
	// config.json) that has a login for the registry, then the user's own.
	Pull(ctx context.Context, ref string, dockerConfigs [][]byte, progress func(PullProgress)) error
	// Export gives an image, without its names, as an archive for Import.
	Export(ctx context.Context, id string) (io.ReadCloser, error)
	// Import adds the image in an archive, and returns once it can be used.
	Import(ctx context.Context, archive io.Reader) error
	// Tag makes ref, which has no digest, a name of that image.
	Tag(ctx context.Context, id, ref string) error
}

// Verifier is an engine whose Image.FromRegistry may be true of a local build too.
type Verifier interface {
	// Published confirms that the image with that id is in ref's registry. In doubt it is false.
	Published(ctx context.Context, ref, id string) bool
}

// GPUChecker is an engine that needs NVIDIA's container toolkit to hand out cards.
type GPUChecker interface {
	// CheckGPUs says what seems to be missing for that, and starts nothing. installed looks for a program on the machine.
	CheckGPUs(ctx context.Context, uuids []string, installed func(program string) bool) error
}

// Containers takes a container through its life.
type Containers interface {
	// Create makes a container and its volumes, and starts nothing.
	Create(ctx context.Context, c Container) error
	// Start runs a created container, once: one that runs or has exited is left
	// alone. A program that can't be executed is no error here; List reports it
	// as exited with StartError set.
	Start(ctx context.Context, c Container) error
	// Stop sends the stop signal and doesn't wait. A container that isn't running is no error.
	Stop(ctx context.Context, name string) error
	// Kill is Stop with SIGKILL.
	Kill(ctx context.Context, name string) error
	// Remove kills and deletes a container. One that is absent is no error.
	Remove(ctx context.Context, name string) error
	// List reports every container that bears the run's label, whoever made it.
	// It fails rather than report an exit that the engine's own shutdown caused.
	List(ctx context.Context, run string) (Snapshot, error)
	// Watch calls changed whenever List may have news, until ctx ends. It is
	// only a hint: callers also list on a timer.
	Watch(ctx context.Context, run string, changed func())
	// Logs passes one or both streams of a started container to their sinks, and
	// returns nil once it has exited and all is delivered. Stamps never fall within
	// a stream, and a second call gives the same frames.
	Logs(ctx context.Context, name string, sinks ...Sink) error
}

// Access reaches into a container.
type Access interface {
	// Exec runs a command in a running container, and returns its exit code.
	Exec(ctx context.Context, name string, cmd Command) (int, error)
	// Archive returns a file or directory of a running or exited container as a
	// tar, whose top entry has the base name of path.
	Archive(ctx context.Context, name, path string) (io.ReadCloser, error)
	// Dial connects to a TCP port of a running container's pod. It returns
	// ErrNoRoute, having sent nothing, where this process can't reach that network.
	Dial(ctx context.Context, name string, port int) (net.Conn, error)
}

var (
	// ErrNotFound marks an image, container or path that doesn't exist.
	ErrNotFound = errors.New("not found")
	// ErrUnreachable marks a failure to talk to the engine, which may pass.
	ErrUnreachable = errors.New("the engine does not answer")
	// ErrNoRoute marks a pod network that can't be reached from this process.
	ErrNoRoute = errors.New("the replica's network can't be reached from here")
	// ErrLeftover marks a removal that left only an empty network, which
	// the engine refuses to let go. The run holds nothing, and retrying won't help.
	ErrLeftover = errors.New("an empty network is left")
)

// Info describes an engine and its machine.
type Info struct {
	Version string
	// Machine tells machines apart. It is empty for the one that tfrun runs on.
	Machine string
	// Arch is the processor's, as Go spells it: amd64, arm64.
	Arch        string
	CPUs        int
	MemoryBytes int64
	// Isolated says that containers have images, networks and limits of their
	// own. Without it there is nothing to pull, no CreateNetwork and no holder.
	Isolated bool
	// HostNetworkOnly says that an isolated engine can't CreateNetwork. A warning says why.
	HostNetworkOnly bool
	// Warnings name what the engine can't enforce, such as memory limits.
	Warnings []string
}

// Image is a local image.
type Image struct {
	ID string
	// FromRegistry is false for a local build, which a pull must not replace.
	FromRegistry bool
	// Arch is the processor that it is built for, as Go spells it.
	Arch string
	// User is the image's own user, as its Dockerfile spelt it.
	User string
	// Env is the image's own, as NAME=value.
	Env []string
	// Size is that of its layers in bytes, and so roughly that of its Export.
	Size int64
}

// PullProgress is the state of one pull, over all its layers.
type PullProgress struct {
	Layers, LayersDone int
	Bytes, BytesDone   int64
}

// Stream is one of a container's two outputs.
type Stream string

// The streams. They are kept apart, since only within one is time in order.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Sink takes one stream, from the first frame stamped at or after Since.
type Sink struct {
	Stream Stream
	Since  time.Time
	// Emit may run at the same time as another sink's. A frame holds no newline
	// but, perhaps, as its last byte, and is valid only during the call.
	Emit func(at time.Time, frame []byte) error
}

// Command is a program to run inside a container.
type Command struct {
	Args           []string
	Stdin          io.Reader // nil: none
	Stdout, Stderr io.Writer // nil: discarded
	// Terminal, when set, gives the command a terminal, and carries its size:
	// first the initial one, then each change.
	Terminal <-chan TerminalSize
}

// TerminalSize is a terminal's size in characters.
type TerminalSize struct{ Width, Height int }

// Address is the fixed address of a run's nth replica, counted from 0. The
// subnet's first host address is the gateway's.
func Address(subnet netip.Prefix, n int) netip.Addr {
	addr := subnet.Masked().Addr()
	for range n + 2 {
		addr = addr.Next()
	}
	return addr
}
