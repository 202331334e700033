// Package ui shows progress: a live list on a terminal, and plain lines anywhere else.
package ui

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/primetime-cli/primetime/internal/plan"
)

const (
	liveLines = 10
	// slowAfter is when a log is told that a step has started; quicker ones get one line, at their end.
	slowAfter = 3 * time.Second
)

type activity struct {
	step      *plan.Step
	began     time.Time
	said      string
	announced bool
}

// Progress is a plan.Reporter.
type Progress struct {
	out    io.Writer
	width  func() int // nil unless out is a terminal
	colour bool

	mu      sync.Mutex
	running []*activity
	drawn   int
	ticking bool
	redact  func(string) string
}

// NewProgress writes to a file, usually standard error.
func NewProgress(out *os.File) *Progress {
	p := &Progress{out: out, redact: func(text string) string { return text }}
	if fd := int(out.Fd()); term.IsTerminal(fd) && os.Getenv("TERM") != "dumb" {
		p.colour = os.Getenv("NO_COLOR") == ""
		p.width = func() int {
			if width, _, _ := term.GetSize(fd); width > 20 {
				return width
			}
			return 80
		}
	}
	return p
}

// Hide keeps secrets out of everything shown from now on, such as an app's output quoted in an error.
func (p *Progress) Hide(secrets ...string) {
	const shortest = 6 // below this a value is more likely "true" or a port than a secret
	var parts, pairs []string
	for _, secret := range secrets {
		parts = append(parts, strings.Split(secret, "\n")...)
	}
	slices.SortFunc(parts, func(a, b string) int { return len(b) - len(a) })
	for _, part := range parts {
		if part = strings.TrimSpace(part); len(part) >= shortest {
			pairs = append(pairs, part, "[secret]")
		}
	}
	p.Reword(strings.NewReplacer(pairs...).Replace)
}

// Reword passes everything shown from now on through a function.
func (p *Progress) Reword(change func(string) string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.redact
	p.redact = func(text string) string { return change(before(text)) }
}

// Redact returns text without the secrets that Hide was given.
func (p *Progress) Redact(text string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.redact(text)
}

// Println shows a line that stays.
func (p *Progress) Println(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.print(text)
}

// Warn shows a warning.
func (p *Progress) Warn(text string) { p.Println(p.paint("33", "warning: ") + text) }

// Fail shows the error that ended a command.
func (p *Progress) Fail(err error) { p.Println(p.paint("31", "error: ") + err.Error()) }

// Started implements plan.Reporter.
func (p *Progress) Started(step *plan.Step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = append(p.running, &activity{step: step, began: time.Now()})
	if !p.ticking {
		p.ticking = true
		go func() {
			for p.tick() {
				time.Sleep(100 * time.Millisecond)
			}
		}()
	}
}

// Said implements plan.Reporter.
func (p *Progress) Said(step *plan.Step, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.running {
		if a.step == step && a.said != text {
			if a.said = text; p.width == nil && a.announced {
				p.print(fmt.Sprintf("wait %s: %s", step, text))
			}
		}
	}
}

// Ended implements plan.Reporter.
func (p *Progress) Ended(step *plan.Step, took time.Duration, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = slices.DeleteFunc(p.running, func(a *activity) bool { return a.step == step })
	mark, sign := "ok  ", p.paint("32", "✓")
	if err != nil {
		mark, sign = "FAIL", p.paint("31", "✗")
	}
	if p.width != nil {
		mark = sign
	}
	p.print(fmt.Sprintf("%s %s %s", mark, step, p.paint("2", fmt.Sprintf("(%.1fs)", took.Seconds()))))
}

func (p *Progress) tick() (again bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ticking = len(p.running) > 0; !p.ticking {
		return false
	}
	if p.width != nil {
		p.print("")
		return true
	}
	for _, a := range p.running {
		if !a.announced && time.Since(a.began) > slowAfter {
			a.announced = true
			p.print("wait " + a.String())
		}
	}
	return true
}

func (a *activity) String() string { return strings.TrimSuffix(a.step.String()+": "+a.said, ": ") }

// print writes a line above the live list, and draws the list again.
func (p *Progress) print(line string) {
	var frame strings.Builder
	if p.drawn > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", p.drawn)
	}
	if p.drawn = 0; line != "" {
		frame.WriteString(p.redact(line) + "\n")
	}
	if p.width != nil {
		spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		for _, a := range p.running[:min(len(p.running), liveLines)] {
			age := time.Since(a.began)
			text := []rune(fmt.Sprintf("%3.0fs %s", age.Seconds(), strings.Join(strings.Fields(p.redact(a.String())), " ")))
			fmt.Fprintf(&frame, "%s %s\n", p.paint("36", string(spinner[age.Milliseconds()/100%10])), string(text[:min(len(text), p.width()-3)]))
			p.drawn++
		}
		if more := len(p.running) - liveLines; more > 0 {
			fmt.Fprintf(&frame, "  and %d more\n", more)
			p.drawn++
		}
	}
	_, _ = io.WriteString(p.out, frame.String()) // a closed terminal must not stop the work
}

func (p *Progress) paint(code, text string) string {
	if !p.colour {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}
