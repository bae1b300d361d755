//go:build linux

package containerd

import (
	"context"
	"errors"
	"io"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
)

// Export gives an archive that Docker loads too.
func (h *handle) Export(ctx context.Context, id string) (_ io.ReadCloser, err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	record, err := h.findImage(ctx, id)
	if err != nil {
		return nil, err
	}
	target := record.Target
	target.Annotations = nil // they may have its name
	reader, writer := io.Pipe()
	go func() {
		writer.CloseWithError(h.client.Export(ctx, writer, archive.WithManifest(target), archive.WithPlatform(platforms.Default())))
	}()
	return reader, nil
}

// Import names each image by its digest, since containerd keeps none without a name.
func (h *handle) Import(ctx context.Context, from io.Reader) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	imported, err := h.client.Import(ctx, from, client.WithDigestRef(func(d digest.Digest) string { return "tfrun-import@" + d.String() }))
	if err == nil && len(imported) == 0 {
		return errors.New("the archive has no image for " + platforms.DefaultString())
	}
	return err
}

// Tag makes or moves a name.
func (h *handle) Tag(ctx context.Context, id, ref string) (err error) {
	ctx, leave := h.enter(ctx)
	defer leave(&err)
	named, err := fullName(ref)
	if err != nil {
		return err
	}
	record, err := h.findImage(ctx, id)
	if err != nil {
		return err
	}
	tagged := images.Image{Name: named.String(), Target: record.Target}
	if _, err = h.client.ImageService().Create(ctx, tagged); errdefs.IsAlreadyExists(err) {
		_, err = h.client.ImageService().Update(ctx, tagged, "target")
	}
	return err
}
