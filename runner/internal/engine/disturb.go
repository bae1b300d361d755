package engine

import "context"

// Pauser is an engine that can freeze a container.
type Pauser interface {
	// SetPaused freezes or thaws. A container that is so already, or isn't running, is no error.
	SetPaused(ctx context.Context, name string, paused bool) error
}

// Partitioner is an engine that can cut a pod off from its private network.
type Partitioner interface {
	// SetConnected cuts or restores the network of c, which is a holder or a pod's
	// only container. One that is so already, or isn't running, is no error.
	SetConnected(ctx context.Context, c Container, connected bool) error
}
