package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tfrun/tfrun/runner/internal/testhost"
)

func (f *fixture) readWorkflow(name string, into any) {
	f.Helper()
	f.must(yaml.Unmarshal([]byte(f.read(filepath.Join(repository, "examples/ci", name))), into))
}

// runWorkflow runs a workflow's commands in a small project, with its commit in the variable.
func (f *fixture) runWorkflow(commitVariable string, commands []string) {
	f.Helper()
	f.write("Dockerfile", "FROM "+testhost.Busybox+"\nENV BUILT="+commitVariable+"\n")
	f.must(os.Rename(f.file(job("train", role("Worker", 1, "echo $BUILT").image("replaced"))), f.path("job.yaml")))
	f.must(os.Symlink(f.binary, f.path("bin", "tfrun")))
	f.setenv(commitVariable + "=" + strings.ToLower(commitVariable))
	for _, command := range commands {
		f.launch(f.prepare("sh", "-ec", command)).exits(0)
	}
	f.equal("the log", f.ok("logs", "train", "worker-0"), commitVariable+"\n")
}

func TestGitHubWorkflow(t *testing.T) {
	f := onDocker(t)
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct {
				Run  string
				With struct{ Path string }
			}
		}
	}
	f.readWorkflow("github-actions.yml", &workflow)
	var commands []string
	var uploaded string
	for _, step := range workflow.Jobs["train"].Steps {
		commands, uploaded = append(commands, step.Run), uploaded+step.With.Path
	}
	f.runWorkflow("GITHUB_SHA", commands)
	f.report(uploaded)
}

func TestGitLabPipeline(t *testing.T) {
	f := onDocker(t)
	var pipeline map[string]struct {
		Script      []string
		AfterScript []string `json:"after_script"`
		Artifacts   struct {
			Paths   []string
			Reports struct{ JUnit string }
		}
	}
	f.readWorkflow("gitlab-ci.yml", &pipeline)
	train := pipeline["train"]
	f.runWorkflow("CI_COMMIT_SHA", append(train.Script, train.AfterScript...))
	f.report(train.Artifacts.Paths[0])
	f.equal("the JUnit report exists", exists(f.path(train.Artifacts.Reports.JUnit)), true)
}
