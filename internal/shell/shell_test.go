package shell

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

func TestAShellSplitsJoinBackIntoTheSameArguments(t *testing.T) {
	pieces := []string{"a", " ", "'", `"`, `\`, "$HOME", "`id`", "$(id)", "\n", "*", "~", "#", ";", "&", "=", "!", "é", "\xff", "-", "{a,b}"}
	random := rand.New(rand.NewPCG(1, 1))
	args := make([]string, 2000)
	for i := range args {
		for range random.IntN(6) {
			args[i] += pieces[random.IntN(len(pieces))]
		}
	}
	output, err := exec.Command("sh", "-c", `printf '%s\0' `+Join(args...)).Output()
	if want := strings.Join(args, "\x00") + "\x00"; err != nil || string(output) != want {
		t.Errorf("the shell saw other arguments (%v)", err)
	}
}
