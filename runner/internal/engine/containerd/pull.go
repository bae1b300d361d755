//go:build linux

package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/engine/internal/login"
)

const (
	progressTick = 100 * time.Millisecond
	downloads    = 4
)

var errSilence = errors.New("the pull made no progress")

// Pull fetches an image, with each login in turn until one works, and unpacks it.
func (h *handle) Pull(ctx context.Context, ref string, dockerConfigs [][]byte, progress func(engine.PullProgress)) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	named, err := fullName(ref)
	if err != nil {
		return err
	}
	ctx, release, err := h.client.WithLease(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = release(context.WithoutCancel(ctx)) }() // it also expires

	domain := reference.Domain(named)
	logins, unusable := login.FromSecrets(named, dockerConfigs)
	var first error
	for i := 0; i <= len(logins) && !errors.Is(first, errSilence); i++ {
		var account login.Login
		if i < len(logins) {
			account = logins[i]
		} else if account, err = login.OfUser(ctx, h.endpoint.ConfigDir, domain); err != nil {
			unusable = errors.Join(unusable, err) // a public image needs no login
		}
		image, err := h.fetch(ctx, named, account, progress)
		if err == nil {
			return unpack(ctx, image)
		}
		if ctx.Err() != nil || unavailable(err) {
			return err
		}
		first = cmp.Or(first, err)
	}
	return errors.Join(fmt.Errorf("pulling %s: %w", ref, explainPull(first, domain)), unusable)
}

// fetch downloads an image for this machine's platform.
func (h *handle) fetch(ctx context.Context, named reference.Named, account login.Login, progress func(engine.PullProgress)) (client.Image, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	tally := layerTally{done: map[digest.Digest]bool{}}
	var image client.Image
	fetched := make(chan error, 1)
	go func() {
		var err error
		image, err = h.client.Pull(ctx, named.String(), client.WithResolver(h.resolver(ctx, reference.Domain(named), account)),
			client.WithMaxConcurrentDownloads(downloads), client.WithImageHandlerWrapper(tally.watch))
		fetched <- err
	}()

	silence := time.AfterFunc(h.pullSilence, func() { cancel(errSilence) })
	defer silence.Stop()
	var last engine.PullProgress
	report := func() {
		active, _ := h.client.ContentStore().ListStatuses(ctx) // only for show
		if now := tally.total(ctx, active); now != last {
			last = now
			silence.Reset(h.pullSilence)
			if progress != nil {
				progress(now)
			}
		}
	}
	for ticks := time.Tick(progressTick); ; {
		select {
		case <-ticks:
			report()
		case err := <-fetched:
			if err != nil && errors.Is(context.Cause(ctx), errSilence) {
				return nil, fmt.Errorf("%w for %s", errSilence, h.pullSilence)
			}
			report()
			return image, err
		}
	}
}

// layerTally is the layers of one pull.
type layerTally struct {
	mu     sync.Mutex
	layers []ocispec.Descriptor
	done   map[digest.Digest]bool
}

// watch notes each thing that has been fetched, and the layers that it names.
func (t *layerTally) watch(fetch images.Handler) images.Handler {
	return images.HandlerFunc(func(ctx context.Context, desc ocispec.Descriptor) ([]ocispec.Descriptor, error) {
		children, err := fetch.Handle(ctx, desc)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.done[desc.Digest] = err == nil
		for _, child := range children {
			if images.IsLayerType(child.MediaType) {
				t.layers = append(t.layers, child)
			}
		}
		return children, err
	})
}

func (t *layerTally) total(ctx context.Context, active []content.Status) engine.PullProgress {
	t.mu.Lock()
	defer t.mu.Unlock()
	total := engine.PullProgress{Layers: len(t.layers)}
	for _, layer := range t.layers {
		total.Bytes += layer.Size
		if t.done[layer.Digest] {
			total.LayersDone++
			total.BytesDone += layer.Size
		} else if i := slices.IndexFunc(active, func(s content.Status) bool { return s.Ref == remotes.MakeRefKey(ctx, layer) }); i >= 0 {
			total.BytesDone += active[i].Offset
		}
	}
	return total
}
