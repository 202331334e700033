package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// Room is the waiting room at a glance.
type Room struct {
	room.Status
	Leader string `json:"leader"`
}

func (f *Fleet) roomOrders() (orders room.Orders, err error) {
	if f.store != nil {
		_, err = f.store.Load(roomFile, &orders)
	}
	return orders, err
}

// followRoom gives a new balancer the orders, in case there is no other to learn them from.
func (f *Fleet) followRoom(ctx context.Context, balancer string) error {
	orders, err := f.roomOrders()
	if err != nil || orders.Given == 0 {
		return err
	}
	return f.Host(balancer).Do(ctx, nodeapi.OrderRoom, orders)
}

// Room changes the operator's orders, unless change is nil, and returns the room once it follows them. It needs no
// lock, and any one balancer: they tell each other.
func (f *Fleet) Room(ctx context.Context, change room.Change) (Room, error) {
	config := f.state().Settings.Config
	if config.WaitingRoom == nil {
		return Room{}, fault.Usage("%s has no waiting room; add waiting_room to the config, and run `primetime up`", f.Name())
	}
	var orders room.Orders
	var err, saveErr error
	if change != nil {
		if orders, err = f.roomOrders(); err != nil {
			return Room{}, err
		}
		change(&orders, config.RoomTerms())
		orders.Given = max(orders.Given+1, room.At(time.Now()))
		saveErr = f.store.Save(roomFile, orders)
	}
	ctx, cancel := briefly(ctx)
	defer cancel()
	type answer struct {
		view nodeapi.RoomView
		err  error
	}
	balancers := f.Inventory().Role(topology.Balancer)
	answers := make(chan answer, len(balancers))
	for _, balancer := range balancers {
		go func() {
			view, err := f.askRoom(ctx, balancer, orders)
			answers <- answer{view, about(balancer.Name, err)}
		}()
	}
	for range balancers {
		first := <-answers
		if err = errors.Join(err, first.err); first.err == nil {
			return f.describeRoom(first.view), saveErr
		}
	}
	return Room{}, errors.Join(errors.New("no balancer's waiting room answers; see `primetime status`"), err)
}

func (f *Fleet) askRoom(ctx context.Context, balancer stacks.Machine, orders room.Orders) (nodeapi.RoomView, error) {
	if orders.Given != 0 {
		if err := f.Host(balancer.Name).Do(ctx, nodeapi.OrderRoom, orders); err != nil {
			return nodeapi.RoomView{}, err
		}
	}
	return f.Host(balancer.Name).Call(ctx, nodeapi.ViewRoom, orders.Given)
}

func (f *Fleet) describeRoom(view nodeapi.RoomView) Room {
	described := Room{Status: view.Status}
	for _, balancer := range f.Inventory().Role(topology.Balancer) {
		if balancer.Address == view.Leader {
			described.Leader = balancer.Name
		}
	}
	return described
}
