/* This plugin puts a frame of its own on the stack. */
int plugin_call(void (*function)(void));

int plugin_call(void (*function)(void))
{
    function();
    return 1;
}
