use hsa::*;

fn a_view_outlives_its_buffer(buffer: DeviceBuffer<u32>) {
    let view = buffer.slice(..1);
    drop(buffer);
    _ = view.to_vec();
}

fn two_views_to_write(queue: &mut Queue, buffer: &mut DeviceBuffer<u32>) {
    _ = queue.copy(&mut buffer.slice_mut(..2), &buffer.slice(1..3));
}

fn work_on_a_view_that_the_host_is_reading(queue: &mut Queue, buffer: &mut HostBuffer<u32>) {
    let seen = buffer.slice(..1).read().unwrap();
    _ = queue.fill(&mut buffer.slice_mut(..1), 0);
    println!("{seen:?}");
}

fn a_parent_while_its_halves_are_in_use(queue: &mut Queue, mut view: HostViewMut<'_, u32>) {
    let (mut first, _) = view.split_at_mut(1);
    let open = first.write().unwrap();
    _ = queue.download(&view);
    open.fill(0);
}

fn a_reached_buffer_that_the_host_is_reading(buffer: &mut HostBuffer<u32>) {
    let seen = buffer.read().unwrap();
    _ = Use::write(buffer);
    println!("{seen:?}");
}

fn a_graph_in_safe_code(queue: &mut Queue, graph: &Graph) {
    _ = queue.replay(graph);
}

fn constructors_in_safe_code(module: &Module) {
    _ = module.construct();
}

fn a_shared_view_is_written(view: HostView<'_, u32>, other: View<'_, u32>) {
    _ = view.write();
    _ = other.slice_mut(..);
}

fn main() {}
