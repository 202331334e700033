package wait

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestALongWaitAsksLessOftenAndIsLittleLate(t *testing.T) {
	const interval = 100 * time.Millisecond
	for ready, mostAsks := range map[time.Duration]int{time.Second: 15, 5 * time.Second: 45, time.Minute: 200} {
		synctest.Test(t, func(t *testing.T) {
			began, asks := time.Now(), 0
			err := Until(t.Context(), interval, func() error {
				if asks++; time.Since(began) < ready {
					return errors.New("not yet")
				}
				return nil
			})
			if late := time.Since(began) - ready; err != nil || asks > mostAsks || late > min(max(interval, ready/20), 4*interval) {
				t.Errorf("a wait of %s asked %d times and was %s late: %v", ready, asks, late, err)
			}
		})
	}
}
