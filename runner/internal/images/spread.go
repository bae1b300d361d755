package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/node"
)

// Pin gives the image that every machine has for ref from now on. Where they
// would differ, or one can't pull it, this machine's copy is the one, and is sent.
func (f Fetcher) Pin(ctx context.Context, ref, policy string) (engine.Image, error) {
	if len(f.Conns) == 1 && f.Workstation == nil {
		return f.fetch(ctx, f.Conns[0], ref, policy)
	}
	source := f.Workstation
	if here := slices.IndexFunc(f.Conns, func(c *node.Conn) bool { return c.ID == "" }); here >= 0 {
		source = f.Conns[here].Engine
	}
	if own, err := source.Image(ctx, ref); err == nil && f.keeps(ctx, source, ref, policy, own) {
		return own, f.spread(ctx, ref, own, source) // no registry has this build
	}

	found, errs := make([]engine.Image, len(f.Conns)), make([]error, len(f.Conns))
	_ = f.Conns.Each(func(i int, conn *node.Conn) error {
		if found[i], errs[i] = f.fetch(ctx, conn, ref, policy); errs[i] != nil {
			found[i], errs[i] = engine.Image{}, fmt.Errorf("%s: %w", conn, errs[i])
		}
		return nil
	})
	first := slices.IndexFunc(found, func(image engine.Image) bool { return image.ID != "" })
	agree := first >= 0 && !slices.ContainsFunc(found, func(image engine.Image) bool { return image.ID != "" && image.ID != found[first].ID })
	own, err := source.Image(ctx, ref)
	// A registry gives each processor its own build, so a laptop's may be of no use.
	haveOwn := err == nil && (first < 0 || own.Arch == found[first].Arch)
	switch {
	case ctx.Err() != nil:
		return engine.Image{}, ctx.Err()
	case agree && (!haveOwn || cmp.Or(f.Flag, policy) == Always && errors.Join(errs...) == nil):
		return found[first], f.spread(ctx, ref, found[first], f.Conns[first].Engine)
	case haveOwn:
		return own, f.spread(ctx, ref, own, source)
	case first < 0:
		return engine.Image{}, errors.Join(errs...)
	}
	var builds []string
	for i, image := range found {
		builds = append(builds, fmt.Sprintf("%s has %.19s", f.Conns[i], cmp.Or(image.ID, "none")))
	}
	return engine.Image{}, fmt.Errorf("the nodes have different builds of %s (%s), and this machine has none to send. Pass --pull always, or build or pull it here",
		ref, strings.Join(builds, "; "))
}

// spread sends an image to each machine that lacks that very build.
func (f Fetcher) spread(ctx context.Context, ref string, image engine.Image, source engine.Images) error {
	return f.Conns.Each(func(_ int, conn *node.Conn) error {
		_, err := conn.Engine.Image(ctx, image.ID)
		if errors.Is(err, engine.ErrNotFound) {
			err = f.send(ctx, ref, image, source, conn)
		}
		if err != nil {
			return fmt.Errorf("%s: can't send it the image %s: %w", conn, ref, err)
		}
		return nil
	})
}

func (f Fetcher) send(ctx context.Context, ref string, image engine.Image, source engine.Images, to *node.Conn) error {
	if image.Arch != to.Arch {
		f.Warn(fmt.Sprintf("%s is built for %s, and %s is %s, where it may not run; build it with `--platform linux/%[4]s`", ref, image.Arch, to, to.Arch))
	}
	transfer := Transfer{Image: ref, Node: to.Nodes[0], Sent: true}
	transfer.Bytes = image.Size
	f.Report(transfer)
	archive, err := source.Export(ctx, image.ID)
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := to.Engine.Import(ctx, io.TeeReader(archive, &meter{transfer, f.Report})); err != nil {
		return err
	}
	transfer.BytesDone, transfer.Ended = transfer.Bytes, true
	f.Report(transfer)

	if _, err := to.Engine.Image(ctx, image.ID); errors.Is(err, engine.ErrNotFound) {
		return errors.New("its Docker gives the image another id, as it has another kind of image store; push the image to a registry, and remove this machine's copy")
	}
	// Without a name, a prune there would remove it.
	if strings.Contains(ref, "@") {
		return nil
	}
	return to.Engine.Tag(ctx, image.ID, ref)
}

// meter reports the bytes that pass.
type meter struct {
	transfer Transfer
	report   func(Transfer)
}

func (m *meter) Write(p []byte) (int, error) {
	m.transfer.BytesDone = min(m.transfer.BytesDone+int64(len(p)), m.transfer.Bytes)
	m.report(m.transfer)
	return len(p), nil
}
