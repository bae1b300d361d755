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
				Kind, Verdict, Reason, Message string
				Env                            map[string]map[string]string
			}
			if err := json.Unmarshal([]byte(readFile(t, dir, "expect.json")), &want); err != nil {
				t.Fatal(err)
			}
			text := readFile(t, dir, "job.yaml")
			if want.Verdict == "Rejected" || kindNamed(want.Kind) == nil {
				if _, err := loadText(text); err == nil {
					t.Fatal("accepted")
				}
				return
			}
			job := mustLoad(t, text).Job
			recorded := 0
			for _, replica := range job.Replicas() {
				env, ok := want.Env[replica.String()]
				if !ok {
					continue
				}
				recorded++
				got := ""
				for _, variable := range job.Env(replica, job.MainContainer(), nil) {
					if variable.Name == "TF_CONFIG" {
						got = variable.Value
					}
				}
				wantEqual(t, replica.String(), got, env["TF_CONFIG"])
			}
			wantEqual(t, "replicas with a recorded env", recorded, len(want.Env))
			if want.Verdict != "None" && !slices.Contains(verdicts(job), want.Reason+": "+want.Message) {
				t.Errorf("no outcome gives %s: %s", want.Reason, want.Message)
			}
			wantSameJob(t, mustLoad(t, mustJSON(t, job.Manifest())).Job, job)
		})
	}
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
			case expect == "plan" && kindNamed(kindName) != nil:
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
				wantSameJob(t, mustLoad(t, mustJSON(t, input.Job.Manifest())).Job, input.Job)
			case err == nil:
				t.Errorf("accepted, but its class is %s", expect)
			case expect == "template" && kindNamed(kindName) != nil && !strings.Contains(err.Error(), "placeholder"):
				t.Errorf("the placeholder isn't named:\n%v", err)
			case expect == "unsupported" && !strings.Contains(err.Error(), "2017") && !strings.Contains(err.Error(), "can't run a "+kindName):
				t.Errorf("the cause isn't named:\n%v", err)
			}
		})
	}
}
