package docker

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
)

var (
	cgroupID = regexp.MustCompile(`[/-]([0-9a-f]{64})\b`)
	// A daemon's own machine has mounts with ids too, but not at these paths.
	mountID    = regexp.MustCompile(`containers/([0-9a-f]{64})/\S* /etc/(?:hostname|hosts|resolv\.conf) `)
	hostnameID = regexp.MustCompile(`^[0-9a-f]{12}$`)
)

// OwnContainer gives ID@START. Outside a container it asks the daemon nothing.
func (e *Engine) OwnContainer(ctx context.Context) (_ string, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	hostname, _ := os.Hostname()
	for _, id := range ownIDs(string(cgroups), string(mounts), hostname) {
		found, err := e.api.ContainerInspect(ctx, id)
		if ignoreNotFound(err) != nil {
			return "", err
		}
		// The daemon also finds a container by its name.
		if err == nil && found.State.Running && strings.HasPrefix(found.ID, id) {
			return found.ID + "@" + found.State.StartedAt, nil
		}
	}
	return "", nil
}

// ownIDs lists the ids that this process's container may have, the surest first.
func ownIDs(cgroups, mounts, hostname string) []string {
	inGroups := cgroupID.FindAllStringSubmatch(cgroups, -1)
	slices.Reverse(inGroups) // of nested containers, the innermost is last
	var ids []string
	for _, match := range append(inGroups, mountID.FindAllStringSubmatch(mounts, -1)...) {
		if !slices.Contains(ids, match[1]) {
			ids = append(ids, match[1])
		}
	}
	if len(ids) == 0 && hostnameID.MatchString(hostname) {
		ids = append(ids, hostname)
	}
	return ids
}

// StillRuns is false for a container that has been restarted since it was named.
func (e *Engine) StillRuns(ctx context.Context, container string) (_ bool, err error) {
	ctx, done := e.within(ctx, quick)
	defer done(&err)
	id, startedAt, _ := strings.Cut(container, "@")
	found, err := e.api.ContainerInspect(ctx, id)
	if err != nil {
		return false, ignoreNotFound(err)
	}
	return found.State.Running && parseTime(found.State.StartedAt).Equal(parseTime(startedAt)), nil
}
