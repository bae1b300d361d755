// Package enginetest is the contract that every engine.Engine passes.
//
// Its containers use the host's network, and are given each mount path as an
// argument or env value of its own, so that they work with and without isolation.
package enginetest

import (
	"testing"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Subject is an engine under test.
type Subject struct {
	// Open returns a fresh handle on the same engine. Run closes it. Host paths
	// are made under t.TempDir, which the engine must see.
	Open func(t *testing.T) engine.Engine
	// Image is the reference of a local image with busybox's sh and tools.
	Image string
}

// Run checks the contract, each clause as a parallel subtest with a run of its
// own. It returns when all have ended.
func Run(t *testing.T, subject Subject) {
	clauses := map[string]func(*Fixture){
		"Info":                 info,
		"Life":                 life,
		"ExitCodes":            exitCodes,
		"StepsRepeat":          stepsRepeat,
		"RacingStarts":         racingStarts,
		"StartError":           startError,
		"Stop":                 stop,
		"Kill":                 kill,
		"RemoveKills":          removeKills,
		"FreshHandle":          freshHandle,
		"RunsAreApart":         runsAreApart,
		"Watch":                watch,
		"RemoveRun":            removeRun,
		"LogsAreExact":         logsAreExact,
		"LogsResume":           logsResume,
		"LogsLongLines":        logsLongLines,
		"LogsFollow":           logsFollow,
		"ArgumentsAndEnv":      argumentsAndEnv,
		"WorkingDir":           workingDir,
		"StdinAndTTY":          stdinAndTTY,
		"HostPath":             hostPath,
		"Volumes":              volumes,
		"SubPath":              subPath,
		"Message":              message,
		"Exec":                 execute,
		"ExecOnTerminal":       executeOnTerminal,
		"Archive":              archive,
		"Claims":               claims,
		"ContainersKeepClaims": containersKeepClaims,
		"OwnContainer":         ownContainer,
		"AbsentIsNoSurprise":   absent,
	}
	t.Run("contract", func(t *testing.T) {
		for name, clause := range clauses {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				clause(NewFixture(t, subject))
			})
		}
	})
}
