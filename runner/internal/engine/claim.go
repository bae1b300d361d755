package engine

import (
	"context"
	"time"
)

// Claims lets stores that know nothing of each other see what the other's runs
// hold. A claim lives in the engine, where every user of the engine can read
// it. RemoveRun drops the run's, after all else that it removes but the network.
type Claims interface {
	// PutClaim makes sure that the run has a claim with this content, a line of
	// text. Every Claims call that begins after it returns shows the claim.
	PutClaim(ctx context.Context, run, content string) error
	// DropClaim removes a claim that no container mounts. One that is absent is no error.
	DropClaim(ctx context.Context, run string) error
	// Claims lists those of all runs and all stores.
	Claims(ctx context.Context) ([]Claim, error)

	// OwnContainer names the container of this engine that this process runs
	// in, and this start of it. It is empty if there is none.
	OwnContainer(ctx context.Context) (string, error)
	// StillRuns reports whether what OwnContainer named, in any process, still runs.
	StillRuns(ctx context.Context, container string) (bool, error)
}

// Claim is one run's.
type Claim struct {
	Run     string
	Content string
	// Idle is zero while a container of the run is running. Otherwise it is the
	// time, by the engine's clock, since the claim or any container last changed.
	Idle time.Duration
}
