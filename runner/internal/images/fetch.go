// Package images gets one and the same build of an image onto every machine of a run.
package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/node"
)

// The pull policies.
const (
	Always  = "always"
	Missing = "missing"
	Never   = "never"
)

// Transfer is the state of one image on its way to one machine.
type Transfer struct {
	Image string
	// Node is empty if there is only this machine.
	Node string
	// Sent is true for a copy from another machine, and false for a pull.
	Sent bool
	engine.PullProgress
	// Ended is set on the last report, whether or not it worked.
	Ended bool
}

// Fetcher fetches images. Report and Warn must be safe for concurrent use.
type Fetcher struct {
	Conns node.Conns
	// Workstation is this machine's engine, if it isn't among Conns. It need not answer.
	Workstation engine.Images
	// Flag is the policy of --pull, which outranks the manifest's.
	Flag   string
	Logins [][]byte
	Report func(Transfer)
	Warn   func(string)
}

// fetch makes sure that one machine has some build of the image.
func (f Fetcher) fetch(ctx context.Context, conn *node.Conn, ref, policy string) (engine.Image, error) {
	policy = cmp.Or(f.Flag, policy)
	local, err := conn.Engine.Image(ctx, ref)
	present := err == nil
	switch {
	case !present && !errors.Is(err, engine.ErrNotFound):
		return local, err
	case !present && policy == Never:
		return local, fmt.Errorf("the image %s is not on %s, and its pull policy is never. Build or load it, or pass --pull missing", ref, cmp.Or(f.name(conn), "this machine"))
	case present && (policy != Always || f.keeps(ctx, conn.Engine, ref, policy, local)):
		return local, nil
	}

	transfer := Transfer{Image: ref, Node: f.name(conn)}
	f.Report(transfer)
	err = conn.Engine.Pull(ctx, ref, f.Logins, func(p engine.PullProgress) {
		transfer.PullProgress = p
		f.Report(transfer)
	})
	transfer.Ended = true
	f.Report(transfer)
	switch {
	case err == nil:
		return conn.Engine.Image(ctx, ref)
	case present && ctx.Err() == nil:
		f.Warn(fmt.Sprintf("using %s's copy of %s, since the pull failed: %v", cmp.Or(transfer.Node, "this machine"), ref, err))
		return local, nil
	}
	return local, err
}

// keeps reports whether an image is a local build, which only the flag may replace.
func (f Fetcher) keeps(ctx context.Context, holder engine.Images, ref, policy string, image engine.Image) bool {
	verifier, unsure := holder.(engine.Verifier)
	switch {
	case f.Flag == Always:
		return false
	case !image.FromRegistry:
		return true
	}
	return unsure && cmp.Or(f.Flag, policy) != Never && !verifier.Published(ctx, ref, image.ID)
}

func (f Fetcher) name(conn *node.Conn) string {
	if conn.ID == "" && len(f.Conns) == 1 {
		return ""
	}
	return conn.Nodes[0]
}
