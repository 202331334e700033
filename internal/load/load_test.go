package load

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
)

func orderFor(t *testing.T, site http.HandlerFunc, steps ...config.JourneyStep) Order {
	server := httptest.NewServer(site)
	t.Cleanup(server.Close)
	return Order{
		Balancers: []string{server.Listener.Addr().String()}, Origin: "http://shop.test", Host: "shop.test",
		Journeys: []config.Journey{{Name: "j", Weight: 1, Steps: steps}}, Hold: time.Second, Patience: time.Minute, Timeout: time.Minute, First: 7,
	}
}

func TestAVisitorSendsWhatABrowserWouldAndStaysOnTheSite(t *testing.T) {
	var mu sync.Mutex
	var seen []string
	order := orderFor(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_ = r.ParseForm()
		seen = append(seen, strings.Join(strings.Fields(fmt.Sprintln(r.Method, r.URL.Path, r.PostForm.Encode(), r.Header.Get("Cookie"), r.Header.Get("X-CSRF-Token"))), " "))
		if r.Method == http.MethodPost {
			http.Redirect(w, r, "https://bank.test/pay", http.StatusSeeOther)
			return
		}
		w.Header().Set("Set-Cookie", "s=1")
		fmt.Fprint(w, `<html><meta name=csrf-token content=T><img src=/a.png><img src=//ads.test/b.png><img loading=lazy src=/c.png>
			<form action=//ads.test/buy method=post></form>
			<form action=/buy method=POST><input type=hidden name=t value="a&amp;b"><input name=who value=x><input type=checkbox name=no><input type=radio name=r value=2 checked>
			<input name=off value=1 disabled><select name=size><option>S<option value=m selected>M</select><textarea name=note>hi</textarea><input type=submit name=go></form>`)
	}, config.JourneyStep{Get: "/"}, config.JourneyStep{Submit: "/buy", Fields: map[string]string{"who": "v{n}"}})
	order.Trial, order.Hold = true, time.Minute
	result := Run(t.Context(), order)
	if got, want := strings.Join(seen, "\n"), "GET /\nGET /a.png s=1\nPOST /buy note=hi&r=2&size=m&t=a%26b&who=v7 s=1 T"; got != want || len(result.Failures) > 0 {
		t.Errorf("got\n%s\nwant\n%s\n%v", got, want, result.Failures)
	}
}

func TestVisitorsKeepComingWhileNoneIsAnswered(t *testing.T) {
	const visitors = 50
	var arrived atomic.Int64
	all := make(chan struct{})
	order := orderFor(t, func(_ http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == visitors {
			close(all)
		}
		select {
		case <-all:
		case <-r.Context().Done():
		}
	}, config.JourneyStep{Get: "/"})
	order.Rate, order.Hold, order.Timeout = visitors, 2*time.Second, 10*time.Second
	if result := Run(t.Context(), order); len(result.Failures) > 0 || arrived.Load() < visitors || arrived.Load() > 2*visitors {
		t.Errorf("%d arrived: %v", arrived.Load(), result.Failures)
	}
}

func TestTheSearchEndsJustBelowTheCapacity(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 500 {
		capacity, first, best := 1+5000*random.Float64()*random.Float64(), 1+300*random.Float64(), 0.0
		stages, _ := Search(first, config.MaxVisitorsPerSecond, func(rate float64) (Stage, error) {
			if rate > capacity {
				return Stage{Trouble: "slow"}, nil
			}
			best = max(best, rate)
			return Stage{}, nil
		})
		if best < capacity/1.05 {
			t.Fatalf("from %.1f, %d stages found %.1f of %.1f", first, len(stages), best, capacity)
		}
	}
}

func TestJudging(t *testing.T) {
	for want, second := range map[string]func(i int, r *Result) (app time.Duration){
		"it holds":          func(int, *Result) time.Duration { return 900 * time.Millisecond },
		"1 request in 20":   func(int, *Result) time.Duration { return 2 * time.Second },
		"a backlog":         func(i int, _ *Result) time.Duration { return time.Duration(i+1) * 80 * time.Millisecond },
		"the generator was": func(_ int, r *Result) time.Duration { r.Late.add(time.Second); return time.Millisecond },
		"requests failed": func(i int, r *Result) time.Duration {
			r.fail("it answers 500", 1)
			r.Seconds[i].Failed++
			return time.Millisecond
		},
	} {
		result := Result{Seconds: make([]Second, 10)}
		for i := range result.Seconds {
			result.Seconds[i].App.add(second(i, &result))
			for range 100 { // cached answers, which must hide nothing
				result.Seconds[i].All.add(time.Millisecond)
			}
		}
		if got := Judge(Order{Hold: 10 * time.Second}, result, time.Second).String(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAdviceDoesNotOutliveAFailedBurst(t *testing.T) {
	v := Verdict{Web: 4, Target: 10, Capacity: 20, Holds: true, Nodes: 3, Admission: "60/m", Stages: []Stage{{}}}
	if v.AddBurst(Stage{Trouble: "requests failed"}); v.Holds || v.Nodes != 0 || v.Admission != "" || v.Bottleneck != App {
		t.Errorf("got %+v", v)
	}
}

func TestTheGeneratorsLimitGivesNoCountOfNodes(t *testing.T) {
	held := Stage{Rate: 10, Length: time.Second, Result: Result{Seconds: []Second{{Visitors: 10}}}}
	v := Verdict{Web: 4, Target: 40, Stages: []Stage{held, {Rate: 20, Limited: "it ran late"}}}
	if v.Conclude(0); v.Bottleneck != Generator || v.Capacity != 10 || v.Nodes != 0 {
		t.Errorf("got %+v", v)
	}
}
