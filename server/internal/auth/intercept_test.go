package auth

import (
	"context"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func withOneToken(t *testing.T, role Role) (*Tokens, context.Context) {
	tokens := new(Tokens)
	if err := tokens.Replace([]Token{{Secret: "secret", Role: role}}); err != nil {
		t.Fatal(err)
	}
	return tokens, metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "Bearer secret"))
}

// longPolls returns the unary methods of the contract whose request has a wait.
func longPolls() (found []string) {
	for file := range protoregistry.GlobalFiles.RangeFiles {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				if method := service.Methods().Get(j); waits(method) {
					found = append(found, "/"+string(service.FullName())+"/"+string(method.Name()))
				}
			}
		}
	}
	return found
}

func waits(method protoreflect.MethodDescriptor) bool {
	return !method.IsStreamingServer() && method.Input().Fields().ByName("wait") != nil
}

func TestEveryLongPollEndsWithItsToken(t *testing.T) {
	methods := longPolls()
	if len(methods) < 2 {
		t.Fatalf("found only these long polls: %q", methods)
	}
	for _, method := range methods {
		synctest.Test(t, func(t *testing.T) {
			tokens, ctx := withOneToken(t, Admin)
			answer := make(chan error, 1)
			go func() {
				_, err := tokens.InterceptUnary(ctx, nil, &grpc.UnaryServerInfo{FullMethod: method}, func(ctx context.Context, _ any) (any, error) {
					<-ctx.Done()
					return nil, ctx.Err()
				})
				answer <- err
			}()
			synctest.Wait()
			if err := tokens.Replace(nil); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
			if len(answer) == 0 || status.Code(<-answer) != codes.Unauthenticated || len(tokens.waiting) > 0 {
				t.Errorf("%s did not end with UNAUTHENTICATED, or is still tracked", method)
			}
		})
	}
}

// A worker gives up at UNAUTHENTICATED, so one whose token is still good must get something else.
func TestAFetchIsToBeRepeatedWhenItsTokenGetsOtherBackends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens, ctx := withOneToken(t, Backend)
		go func() {
			synctest.Wait()
			if err := tokens.Replace([]Token{{Secret: "secret", Role: Backend, Backend: "till"}}); err != nil {
				t.Error(err)
			}
		}()
		info := &grpc.UnaryServerInfo{FullMethod: ordersv1.OrderService_FetchWork_FullMethodName}
		_, err := tokens.InterceptUnary(ctx, &ordersv1.FetchWorkRequest{Backend: "till"}, info, func(ctx context.Context, _ any) (any, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		if status.Code(err) != codes.Unavailable {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnOrderTakesNoLockAndFewAllocations(t *testing.T) {
	tokens, ctx := withOneToken(t, Client)
	tokens.mu.Lock()
	defer tokens.mu.Unlock()
	info := &grpc.UnaryServerInfo{FullMethod: ordersv1.OrderService_Order_FullMethodName}
	allocations := testing.AllocsPerRun(100, func() {
		if _, err := tokens.InterceptUnary(ctx, nil, info, func(context.Context, any) (any, error) { return nil, nil }); err != nil {
			t.Fatal(err)
		}
	})
	// The header's copy, the context's two values, and the actor's name in an interface.
	if allocations > 4 {
		t.Errorf("%v allocations, want at most 4", allocations)
	}
}
