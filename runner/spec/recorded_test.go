package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// The cases were recorded on the training operator, v1.9.4.
func TestOperatorCases(t *testing.T) {
	dirs, err := filepath.Glob("testdata/operator-cases/*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var want struct {
				Verdict, Reason, Message string
				Env                      map[string]map[string]string
				ReplicaStatuses          map[string]struct{ Selector string }
			}
			if err := json.Unmarshal([]byte(readFile(t, dir, "expect.json")), &want); err != nil {
				t.Fatal(err)
			}
			text := readFile(t, dir, "job.yaml")
			if want.Verdict == "Rejected" {
				// A role in the wrong case is only a warning.
				if _, err := loadWith(Options{Strict: strings.Contains(want.Message, "Unsupported value")}, text); err == nil {
					t.Fatal("accepted")
				}
				return
			}
			job := mustLoad(t, text).Job
			recorded := 0
			for _, replica := range job.Replicas() {
				if env, ok := want.Env[replica.String()]; ok {
					recorded++
					if diff := cmp.Diff(env, operatorEnv(job, replica, env["POD_IP_DUMMY"]), cmpopts.EquateEmpty()); diff != "" {
						t.Errorf("%s:\n%s", replica, diff)
					}
				}
			}
			wantEqual(t, "replicas with a recorded env", recorded, len(want.Env))
			if want.Verdict != "None" && !slices.Contains(verdicts(job), want.Reason+": "+want.Message) {
				t.Errorf("no outcome gives %s: %s", want.Reason, want.Message)
			}
			for roleType, status := range want.ReplicaStatuses {
				// The operator may stop at the deciding role, and leave the others without a selector.
				if decider, _ := job.Success(); status.Selector != "" || strings.EqualFold(roleType, decider) {
					wantEqual(t, "selector", job.Selector(strings.ToLower(roleType)), status.Selector)
				}
			}
			wantStable(t, text)
			if dump, err := os.ReadFile(filepath.Join("../../../shared/operator-cases", filepath.Base(dir), "dump.yaml")); err == nil {
				// Where the recordings lie beside the repository, they have the job as kubectl get gave it back.
				wantEqual(t, "difference from the cluster's copy", strings.Join(Diff(job, mustLoad(t, string(dump)).Job), "\n"), "")
			}
		})
	}
}

// operatorEnv is the operator's variables as the main container sees them.
func operatorEnv(job *Job, replica Replica, podIP string) map[string]string {
	env := map[string]string{}
	for _, variable := range job.kind().env(job, replica, job.MainContainer(), peers{job: job}) {
		env[variable.Name] = strings.ReplaceAll(variable.Value, "$(POD_IP_DUMMY)", env["POD_IP_DUMMY"])
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef.FieldPath == "status.podIP" {
			env[variable.Name] = podIP
		}
	}
	return env
}

// verdicts lists the conditions that a job can end with when one replica decides.
func verdicts(job *Job) []string {
	var all []string
	for _, outcome := range []Outcome{Succeeded, ReplicaFailed, PermanentExit, BackoffLimit, Deadline} {
		for _, role := range job.Roles {
			reason, message := job.Condition(outcome, role.Name, 1)
			all = append(all, reason+": "+message)
		}
	}
	return all
}

// These are other people's files, so they are read from beside the repository, where there are any.
func TestPublicManifests(t *testing.T) {
	const dir = "../../../shared/public-specs"
	if _, err := os.Stat(dir); err != nil {
		t.Skip("no collection of public manifests beside the repository")
	}
	for _, row := range strings.Split(strings.TrimSpace(readFile(t, dir, "index.tsv")), "\n")[1:] {
		columns := strings.Split(row, "\t")
		file, expect, replicas, gpus, kindName := columns[0], columns[1], columns[2], columns[3], columns[4]
		t.Run(file, func(t *testing.T) {
			input, err := loadText(readFile(t, dir, file))
			switch {
			case expect == "plan":
				if err != nil {
					t.Fatal(err)
				}
				var counts []string
				total := 0
				for _, role := range input.Job.Roles {
					counts = append(counts, fmt.Sprintf("%s=%d", role.Name, role.Replicas))
					amount := role.Requests()[ResourceGPU]
					total += role.Replicas * int(amount.Value())
				}
				wantEqual(t, "replicas", strings.Join(counts, ","), replicas)
				wantEqual(t, "GPUs", strconv.Itoa(total), gpus)
				wantStable(t, readFile(t, dir, file))
			case err == nil:
				t.Errorf("accepted, but its class is %s", expect)
			case expect == "template" && !strings.Contains(err.Error(), "placeholder"):
				t.Errorf("the placeholder isn't named:\n%v", err)
			case expect == "unsupported" && !strings.Contains(err.Error(), "2017") && !strings.Contains(err.Error(), "can't run this "+kindName):
				t.Errorf("the cause isn't named:\n%v", err)
			}
		})
	}
}
