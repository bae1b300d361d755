package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tfrun/tfrun/runner/spec"
)

// findClaims gives each claim and network volume its directory.
func (d *draft) findClaims() error {
	job, given := d.input.Job, map[string]string{}
	claims := job.Claims()
	for _, flag := range d.request.Claims {
		name, dir, _ := strings.Cut(flag, "=")
		if dir == "" {
			return badInput("--claim %s: write it as NAME=DIR", flag)
		}
		if !slices.Contains(claims, name) {
			return badInput("--claim %s: the job mounts no claim or network volume named %q. It has: %s", flag, name, strings.Join(orNone(claims), ", "))
		}
		var err error
		if given[name], err = filepath.Abs(dir); err != nil {
			return err
		}
	}

	d.setup.Local.Claims = map[string]string{}
	for _, name := range claims {
		dir, chosen := given[name]
		note := spec.Note{Field: claimField(job, name), Treatment: spec.Changed, Message: fmt.Sprintf("%s is the directory %s", name, dir)}
		if !chosen {
			dir = d.dir.Claim(job.Namespace, name)
			note.Message = fmt.Sprintf("%s is kept in %s, which outlasts the run; --claim %[1]s=DIR uses another directory", name, dir)
		}
		d.setup.Local.Claims[name] = dir
		d.note(note)
	}
	return nil
}

func claimField(job *spec.Job, claim string) string {
	for _, role := range job.Roles {
		for i, v := range role.Template.Spec.Volumes {
			if name, ok := spec.ClaimName(v); ok && name == claim {
				return fmt.Sprintf("%s.volumes[%d]", job.PodField(role.Name), i)
			}
		}
	}
	return ""
}

func orNone(names []string) []string {
	if len(names) == 0 {
		return []string{"none"}
	}
	return names
}

// makeHostPaths makes what the engine would make wrongly, or not at all: a
// claim's directory that any user in a container can write, and a file.
func (d *draft) makeHostPaths() error {
	if d.setup.Nodes[0].Machine != "" {
		return nil
	}
	for name, dir := range d.setup.Local.Claims {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		// The state directory above it keeps other users out.
		mode := fs.FileMode(0o755)
		if dir == d.dir.Claim(d.setup.Job.Namespace, name) {
			mode = fs.ModePerm
		}
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, mode)); err != nil {
			return fmt.Errorf("can't make the directory of the claim %s: %w", name, err)
		}
	}
	for _, role := range d.setup.Job.Roles {
		for i, v := range role.Template.Spec.Volumes {
			if v.HostPath == nil || v.HostPath.Type == nil || *v.HostPath.Type != corev1.HostPathFileOrCreate {
				continue
			}
			file, err := os.OpenFile(v.HostPath.Path, os.O_CREATE|os.O_EXCL, 0o644)
			if err == nil {
				err = file.Close()
			}
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s.volumes[%d].hostPath: %w; make its directory first", d.setup.Job.PodField(role.Name), i, err)
			}
		}
	}
	return nil
}
