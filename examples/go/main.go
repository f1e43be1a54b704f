// Uploads a CSV file, follows the training and classifies a row. See docs/languages.md.
package main

//go:generate sh -c "protoc -I ../../proto --go_out=. --go-grpc_out=. ../../proto/neurond/v1/*.proto"

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/structpb"

	pb "example/neurond/v1"
)

const network = "penguins-go"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: go run . ../penguins.csv")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(path string) error {
	connection, err := connect()
	if err != nil {
		return fmt.Errorf("connecting: %w", err)
	}
	defer connection.Close()
	client, ctx := pb.NewNetworkServiceClient(connection), context.Background()
	if token := os.Getenv("NEUROND_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	dataset, err := upload(ctx, client, path)
	if err != nil {
		return fmt.Errorf("uploading: %w", err)
	}
	version, err := train(ctx, client, dataset)
	if err != nil {
		return fmt.Errorf("training: %w", err)
	}
	if err := classify(ctx, client, version); err != nil {
		return fmt.Errorf("classifying: %w", err)
	}
	return nil
}

// Dial and WithInsecure are in every grpc-go 1.x. From 1.63, prefer NewClient and insecure.NewCredentials.
func connect() (*grpc.ClientConn, error) {
	address := os.Getenv("NEUROND_SERVER")
	if address == "" {
		address = "127.0.0.1:50051"
	}
	certificate := os.Getenv("NEUROND_CA")
	if certificate == "" {
		return grpc.Dial(address, grpc.WithInsecure())
	}
	tls, err := credentials.NewClientTLSFromFile(certificate, "")
	if err != nil {
		return nil, err
	}
	return grpc.Dial(address, grpc.WithTransportCredentials(tls))
}

// upload sends a file in pieces, and returns its dataset's id.
func upload(ctx context.Context, client pb.NetworkServiceClient, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // so that a part of a file never passes for all of it
	stream, err := client.UploadDataset(ctx)
	if err != nil {
		return "", err
	}
	for {
		piece := make([]byte, 1<<20)
		size, err := file.Read(piece)
		if err == io.EOF {
			break
		} else if err != nil {
			return "", err
		}
		err = stream.Send(&pb.UploadDatasetRequest{Table: &pb.Table{File: piece[:size]}})
		if err == io.EOF { // the server has ended the call, and CloseAndRecv says why
			break
		} else if err != nil {
			return "", err
		}
	}
	reply, err := stream.CloseAndRecv()
	return reply.GetDataset().GetId(), err
}

// train follows a job to its end, and returns the version that it made, as NAME@NUMBER.
func train(ctx context.Context, client pb.NetworkServiceClient, dataset string) (string, error) {
	stream, err := client.Train(ctx, &pb.TrainRequest{
		Network:  network,
		Inputs:   &pb.Table{Dataset: dataset},
		Settings: &pb.Settings{Target: []string{"species"}},
	})
	if err != nil {
		return "", err
	}
	var job *pb.Job
	for {
		reply, err := stream.Recv()
		if err == io.EOF {
			break
		} else if err != nil { // a failed job ends its stream with an error
			return "", err
		}
		// The first message and heartbeats have no event.
		switch event := reply.GetEvent().GetEvent().(type) {
		case *pb.JobEvent_Remark:
			log.Print(event.Remark)
		case *pb.JobEvent_Progress:
			log.Printf("epoch %d: loss %.4f", event.Progress.Epoch, event.Progress.Loss)
		case *pb.JobEvent_Finished:
			job = event.Finished
		}
	}
	if job.GetState() != pb.JobState_JOB_STATE_SUCCEEDED {
		return "", fmt.Errorf("the job ended as %s", job.GetState())
	}
	if !job.Publication.Live {
		log.Print(job.Publication.HeldBack)
	}
	return fmt.Sprintf("%s@%d", network, job.Publication.Version.Number), nil
}

func classify(ctx context.Context, client pb.NetworkServiceClient, version string) error {
	row, err := structpb.NewValue(map[string]any{
		"island": "Biscoe", "bill_length_mm": 47.0, "bill_depth_mm": 14.5,
		"flipper_length_mm": 215, "body_mass_g": 5100, "sex": nil, "year": 2008,
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	reply, err := client.Classify(ctx, &pb.ClassifyRequest{
		Network: version,
		Inputs:  &pb.Table{Rows: []*structpb.Value{row}},
	})
	if err != nil {
		return err
	}
	answer := reply.Classifications.Rows[0]
	fmt.Printf("%s says %s, with probability %.3f\n", version, answer.GetLabel(), answer.GetProbability())
	return nil
}
