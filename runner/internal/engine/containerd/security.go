//go:build linux

package containerd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/contrib/seccomp"
	"github.com/containerd/containerd/v2/pkg/cap"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

func secure(ctx context.Context, spec *specs.Spec, s engine.Security) error {
	spec.Root.Readonly, spec.Process.NoNewPrivileges = s.ReadOnlyRoot, s.NoNewPrivileges
	if s.Privileged {
		return oci.Compose(oci.WithPrivileged, oci.WithWriteableCgroupfs, oci.WithAllDevicesAllowed, oci.WithHostDevices)(ctx, nil, nil, spec)
	}
	caps, err := capabilities(spec.Process.Capabilities.Bounding, s)
	if err != nil {
		return err
	}
	spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: caps, Effective: caps, Permitted: caps}
	if s.SeccompByDefault {
		spec.Linux.Seccomp = seccomp.DefaultProfile(spec)
	}
	return nil
}

// capabilities applies ALL before single names, and in each case adds before it drops.
func capabilities(caps []string, s engine.Security) (_ []string, err error) {
	const all = "CAP_ALL"
	var add, drop []string
	for i, name := range slices.Concat(s.CapAdd, s.CapDrop) {
		full := "CAP_" + strings.TrimPrefix(strings.ToUpper(name), "CAP_")
		switch {
		case full != all && !slices.Contains(cap.Known(), full):
			return nil, fmt.Errorf("securityContext.capabilities: %q is not a capability; `man capabilities` lists them", name)
		case i < len(s.CapAdd):
			add = append(add, full)
		default:
			drop = append(drop, full)
		}
	}
	if slices.Contains(drop, all) {
		caps = nil
	} else if slices.Contains(add, all) {
		caps, err = cap.Current()
	}
	caps = slices.DeleteFunc(slices.Concat(caps, add), func(name string) bool { return name == all || slices.Contains(drop, name) })
	slices.Sort(caps)
	return slices.Compact(caps), err
}
