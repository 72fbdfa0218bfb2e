/* Rank 0 sends 1 MiB to rank 1. */
#include <mpi.h>

static char message[1 << 20];

int main(void)
{
	int rank;
	MPI_Init(0, 0);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0)
		MPI_Send(message, sizeof message, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
	else
		MPI_Recv(message, sizeof message, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	return MPI_Finalize();
}
