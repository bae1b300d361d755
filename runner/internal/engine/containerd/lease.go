//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

type imageKey struct{ run, id string }

// runImage is an image that is unpacked, and held for a run.
type runImage struct {
	mu       sync.Mutex
	ready    bool
	config   ocispec.ImageConfig
	snapshot string
	accounts *accounts
}

func leaseOf(run string) leases.Lease { return leases.Lease{ID: key("tfrun-" + run)} }

// imageFor holds an image by the run's lease, so that restarts have it even if its tag moves.
func (h *handle) imageFor(ctx context.Context, run, id string) (*runImage, error) {
	entry, _ := h.images.LoadOrStore(imageKey{run, id}, new(runImage))
	image := entry.(*runImage)
	image.mu.Lock()
	defer image.mu.Unlock()
	if image.ready {
		return image, nil
	}
	err := h.hold(ctx, leaseOf(run), id, image)
	if notFound(err) || errors.Is(err, engine.ErrNotFound) {
		return nil, fmt.Errorf("its image was removed or replaced after the job was submitted (%w); run the job again", err)
	}
	image.ready = err == nil
	return image, err
}

// hold leases an image's configuration and layers, each before it looks for them, and unpacks them if need be.
func (h *handle) hold(ctx context.Context, lease leases.Lease, id string, image *runImage) error {
	manager := h.client.LeasesService()
	if _, err := manager.Create(ctx, leases.WithID(lease.ID)); err != nil && !errdefs.IsAlreadyExists(err) {
		return err
	}
	if err := manager.AddResource(ctx, lease, leases.Resource{ID: id, Type: "content"}); err != nil {
		return err
	}
	config, err := h.imageConfig(ctx, digest.Digest(id))
	if err != nil {
		return err
	}
	image.config, image.snapshot = config.Config, identity.ChainID(config.RootFS.DiffIDs).String()
	// The configuration doesn't hold layers that were unpacked for another image.
	if err := manager.AddResource(ctx, lease, leases.Resource{ID: image.snapshot, Type: "snapshots/" + defaults.DefaultSnapshotter}); err != nil {
		return err
	}
	if _, err := h.snapshots().Stat(ctx, image.snapshot); !notFound(err) {
		return err
	}
	record, err := h.findImage(ctx, id)
	if err != nil {
		return err
	}
	return unpack(ctx, client.NewImage(h.client, record))
}

func unpack(ctx context.Context, image client.Image) error {
	if err := image.Unpack(ctx, defaults.DefaultSnapshotter); err != nil {
		return fmt.Errorf("unpacking %s: %w", image.Name(), err)
	}
	return nil
}

// readAccounts looks into the image's files the first time, by way of inside.
func (image *runImage) readAccounts(inside func(func() error) error) (accounts, error) {
	image.mu.Lock()
	defer image.mu.Unlock()
	if image.accounts == nil {
		err := inside(func() error {
			image.accounts = &accounts{passwd: readAccountFile("/etc/passwd"), group: readAccountFile("/etc/group")}
			return nil
		})
		if err != nil {
			return accounts{}, err
		}
	}
	return *image.accounts, nil
}

func (h *handle) releaseImages(ctx context.Context, run string) error {
	for held := range h.images.Range {
		if held.(imageKey).run == run {
			h.images.Delete(held)
		}
	}
	return ignoreNotFound(h.client.LeasesService().Delete(ctx, leaseOf(run)))
}
