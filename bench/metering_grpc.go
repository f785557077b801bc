package main

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	// grpcCostTrailer is the trailer in which [serveMeteredGRPC] reports a call's cost.
	grpcCostTrailer = "x-cost"
	grpcRoutes      = `
    - {match: /bench/Bucket, endpoint_id: bucket}
    - {match: /bench/Quota, endpoint_id: quota}
    - {match: /bench/Keyed, endpoint_id: keyed}
    - {match: /bench/Usage, endpoint_id: metered, cost: 5, cost_from: "header:` + grpcCostTrailer + `", max_cost: 100}
`
)

// serveMeteredGRPC responds to every unary call with an empty message and a cost.
func serveMeteredGRPC(listener net.Listener, _ []string) error {
	return grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		stream.SetTrailer(metadata.Pairs(grpcCostTrailer, "3"))
		if err := stream.RecvMsg(new(emptypb.Empty)); err != nil {
			return err
		}
		return stream.SendMsg(new(emptypb.Empty))
	})).Serve(listener)
}

func (b *bench) measureGRPCFeatures(store benchStore) error {
	row := "gRPC through the proxy, " + store.name
	if !b.isRowSelected(row) {
		return nil
	}
	return runWithProxy("metered-grpc", meteringConfig+grpcRoutes, store.url, func(servers proxyServers) error {
		var pool callerPool
		defer pool.closeAll()
		getAPIKey := pool.createAPIKeys(servers.sentinel)
		if pool.err != nil {
			return pool.err
		}
		conn, err := grpc.NewClient("passthrough:///"+servers.proxy, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			return err
		}
		defer conn.Close()
		newCall := func(method string, getToken func(int) string) func(int) error {
			contexts := make([]context.Context, frontendConnections)
			for i := range contexts {
				contexts[i] = metadata.AppendToOutgoingContext(b.ctx, "authorization", "Bearer "+getToken(i))
			}
			return func(caller int) error {
				return conn.Invoke(contexts[caller], "/bench/"+method, new(emptypb.Empty), new(emptypb.Empty))
			}
		}
		return b.measureFeatures(row, frontendConnections, featureCalls{
			newCall("Bucket", signCallerJWT), newCall("Quota", signCallerJWT), newCall("Usage", signCallerJWT), newCall("Keyed", getAPIKey),
		})
	})
}
