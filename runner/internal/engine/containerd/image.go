//go:build linux

package containerd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/pkg/labels"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// fullName spells a reference as containerd stores it.
func fullName(ref string) (reference.Named, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return nil, fmt.Errorf("%q is not an image name: %w", ref, err)
	}
	return named, nil
}

// Image looks up a reference or an id. As in Docker, the id is the digest of the image's configuration.
func (h *handle) Image(ctx context.Context, ref string) (_ engine.Image, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	record, err := h.findImage(ctx, ref)
	if err != nil {
		return engine.Image{}, err
	}
	store := h.client.ContentStore()
	manifest, err := images.Manifest(ctx, store, record.Target, platforms.Default())
	if notFound(err) {
		return engine.Image{}, fmt.Errorf("image %s for %s: %w", ref, platforms.DefaultString(), engine.ErrNotFound)
	}
	if err != nil {
		return engine.Image{}, err
	}
	config, err := h.imageConfig(ctx, manifest.Config.Digest)
	if err != nil {
		return engine.Image{}, err
	}
	image := engine.Image{ID: manifest.Config.Digest.String(), Arch: config.Architecture, User: config.Config.User, Env: config.Config.Env}
	for _, layer := range manifest.Layers {
		image.Size += layer.Size
	}
	target, err := store.Info(ctx, record.Target.Digest)
	image.FromRegistry = wasPulledAs(record.Name, target.Labels)
	return image, err
}

// wasPulledAs reads the label in which a pull notes where it found something.
func wasPulledAs(name string, contentLabels map[string]string) bool {
	named, err := fullName(name)
	if err != nil {
		return false
	}
	// Some clients leave the port out.
	host, _, _ := strings.Cut(reference.Domain(named), ":")
	return slices.ContainsFunc([]string{reference.Domain(named), host}, func(registry string) bool {
		return slices.Contains(strings.Split(contentLabels[labels.LabelDistributionSource+"."+registry], ","), reference.Path(named))
	})
}

func (h *handle) findImage(ctx context.Context, ref string) (record images.Image, err error) {
	if id, notID := digest.Parse(ref); notID == nil {
		record, err = h.imageWithID(ctx, id)
	} else {
		record, err = h.imageNamed(ctx, ref)
	}
	if notFound(err) {
		err = fmt.Errorf("image %s in containerd's namespace %s: %w", ref, h.endpoint.Namespace, engine.ErrNotFound)
	}
	return record, err
}

func (h *handle) imageWithID(ctx context.Context, id digest.Digest) (images.Image, error) {
	all, err := h.client.ImageService().List(ctx)
	for _, record := range all {
		if config, err := record.Config(ctx, h.client.ContentStore(), platforms.Default()); unavailable(err) || err == nil && config.Digest == id {
			return record, err
		}
	}
	return images.Image{}, cmp.Or[error](err, errdefs.ErrNotFound)
}

func (h *handle) imageNamed(ctx context.Context, ref string) (images.Image, error) {
	named, err := fullName(ref)
	if err != nil {
		return images.Image{}, err
	}
	// ctr stores a name as it was typed.
	for _, name := range []string{named.String(), ref} {
		if record, err := h.client.ImageService().Get(ctx, name); !notFound(err) {
			return record, err
		}
	}
	pinned, ok := named.(reference.Digested)
	if !ok {
		return images.Image{}, errdefs.ErrNotFound
	}
	// A pull by tag stores no name with the digest.
	all, err := h.client.ImageService().List(ctx, fmt.Sprintf("target.digest==%q", pinned.Digest()))
	for _, record := range all {
		if other, err := fullName(record.Name); err == nil && other.Name() == named.Name() {
			return record, nil
		}
	}
	return images.Image{}, cmp.Or[error](err, errdefs.ErrNotFound)
}

func (h *handle) imageConfig(ctx context.Context, id digest.Digest) (config ocispec.Image, _ error) {
	data, err := content.ReadBlob(ctx, h.client.ContentStore(), ocispec.Descriptor{Digest: id})
	if err != nil {
		return config, err
	}
	return config, json.Unmarshal(data, &config)
}
