#include <pthread.h>
#include <semaphore.h>

struct { pthread_mutex_t lock; long count; } guarded;
pthread_rwlock_t stripes[4];
sem_t gate;

int main(void) { return pthread_mutex_lock(&guarded.lock) + pthread_rwlock_unlock(stripes) + sem_post(&gate); }
