// Types whose names or sizes invite a wrong guess. -DHOME builds the unit that describes them.
template <class T> struct Slot { Slot(); T value; };
struct Rx { long packets; };
struct Tx { long errors; };
#ifdef HOME
template <class T> Slot<T>::Slot() {}
template struct Slot<Rx>;
template struct Slot<Tx>;
#else
Slot<Tx> tx;

// No unit describes this one.
struct Queue { Queue(); virtual void run(); long head, tail; };
Queue queues[4];

struct Timer { Timer(); virtual void fire(); long due; };
struct Job : Queue, Timer { long id; } job;

struct Counted { long refs[8]; };
struct Session : virtual Counted { virtual void end(); Queue first, last; } session;
void Session::end() {}

struct Table { long Rx::*fields[4]; void (Queue::*calls[4])(); } handlers = { { &Rx::packets } };
#endif
