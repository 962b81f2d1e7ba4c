<abi-corpus version='2.1' architecture='elf-amd-x86_64' soname='libcpumoe.so.0'>
  <elf-function-symbols>
    <elf-symbol name='cpumoe_context_create' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_context_describe' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_context_destroy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_expert_product' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_format_at' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_format_describe' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_forward' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_isa_at' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_linear' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_linear_preferred' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_linears' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_measure' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_close' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_describe' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_layer' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_layer_sized' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_matrix' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_matrix_name' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_open' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_quantize_q8_k' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_route' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_submit' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_version' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_wait' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_workspace_create' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_workspace_describe' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_workspace_destroy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='../src/dispatch/ladder.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='type-id-1'/>
    <typedef-decl name='size_t' type-id='type-id-2' id='type-id-3'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='type-id-2'/>
    <qualified-type-def type-id='type-id-1' const='yes' id='type-id-4'/>
    <pointer-type-def type-id='type-id-4' size-in-bits='64' id='type-id-5'/>
    <pointer-type-def type-id='type-id-5' size-in-bits='64' id='type-id-6'/>
    <function-decl name='cpumoe_isa_at' mangled-name='cpumoe_isa_at' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_isa_at'>
      <parameter type-id='type-id-3' name='index'/>
      <parameter type-id='type-id-6' name='missing'/>
      <return type-id='type-id-5'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='../src/format/format.c' language='LANG_C11'>
    <enum-decl name='cpumoe_format' id='type-id-7'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_F32' value='0'/>
      <enumerator name='CPUMOE_F16' value='1'/>
      <enumerator name='CPUMOE_Q4_0' value='2'/>
      <enumerator name='CPUMOE_Q4_1' value='3'/>
      <enumerator name='CPUMOE_Q5_0' value='6'/>
      <enumerator name='CPUMOE_Q5_1' value='7'/>
      <enumerator name='CPUMOE_Q8_0' value='8'/>
      <enumerator name='CPUMOE_Q2_K' value='10'/>
      <enumerator name='CPUMOE_Q3_K' value='11'/>
      <enumerator name='CPUMOE_Q4_K' value='12'/>
      <enumerator name='CPUMOE_Q5_K' value='13'/>
      <enumerator name='CPUMOE_Q6_K' value='14'/>
      <enumerator name='CPUMOE_IQ2_XXS' value='16'/>
      <enumerator name='CPUMOE_IQ2_XS' value='17'/>
      <enumerator name='CPUMOE_IQ3_XXS' value='18'/>
      <enumerator name='CPUMOE_IQ1_S' value='19'/>
      <enumerator name='CPUMOE_IQ4_NL' value='20'/>
      <enumerator name='CPUMOE_IQ3_S' value='21'/>
      <enumerator name='CPUMOE_IQ2_S' value='22'/>
      <enumerator name='CPUMOE_IQ4_XS' value='23'/>
      <enumerator name='CPUMOE_IQ1_M' value='29'/>
      <enumerator name='CPUMOE_BF16' value='30'/>
      <enumerator name='CPUMOE_TQ1_0' value='34'/>
      <enumerator name='CPUMOE_TQ2_0' value='35'/>
      <enumerator name='CPUMOE_MXFP4' value='39'/>
      <enumerator name='CPUMOE_NVFP4' value='40'/>
      <enumerator name='CPUMOE_Q1_0' value='41'/>
      <enumerator name='CPUMOE_Q2_0' value='42'/>
      <enumerator name='CPUMOE_F8_E4M3' value='43'/>
      <enumerator name='CPUMOE_MXFP4_PLANAR' value='256'/>
      <enumerator name='CPUMOE_NVFP4_PLANAR' value='257'/>
      <enumerator name='CPUMOE_INT4' value='258'/>
      <enumerator name='CPUMOE_GPTQ' value='259'/>
      <enumerator name='CPUMOE_FP8' value='260'/>
      <enumerator name='CPUMOE_MXFP8' value='261'/>
      <enumerator name='CPUMOE_UINT4' value='262'/>
      <enumerator name='CPUMOE_INT8' value='263'/>
      <enumerator name='CPUMOE_UINT8' value='264'/>
      <enumerator name='CPUMOE_GPTQ8' value='265'/>
      <enumerator name='CPUMOE_AWQ' value='266'/>
      <enumerator name='CPUMOE_E8M0' value='512'/>
      <enumerator name='CPUMOE_FORMAT_RESERVED' value='2147483647'/>
    </enum-decl>
    <class-decl name='cpumoe_format_info' size-in-bits='256' is-struct='yes' visibility='default' id='type-id-9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='block_weights' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='block_bytes' type-id='type-id-3' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='cpumoe_format' type-id='type-id-7' id='type-id-10'/>
    <typedef-decl name='cpumoe_format_info' type-id='type-id-9' id='type-id-11'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='type-id-8'/>
    <qualified-type-def type-id='type-id-11' const='yes' id='type-id-12'/>
    <pointer-type-def type-id='type-id-12' size-in-bits='64' id='type-id-13'/>
    <function-decl name='cpumoe_format_at' mangled-name='cpumoe_format_at' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_format_at'>
      <parameter type-id='type-id-3' name='index'/>
      <return type-id='type-id-13'/>
    </function-decl>
    <function-decl name='cpumoe_format_describe' mangled-name='cpumoe_format_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_format_describe'>
      <parameter type-id='type-id-10' name='format'/>
      <return type-id='type-id-13'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='../src/format/grids.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='16384' id='type-id-15'>
      <subrange length='1024' type-id='type-id-2' id='type-id-16'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='32768' id='type-id-17'>
      <subrange length='2048' type-id='type-id-2' id='type-id-18'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='4096' id='type-id-19'>
      <subrange length='256' type-id='type-id-2' id='type-id-20'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='8192' id='type-id-21'>
      <subrange length='512' type-id='type-id-2' id='type-id-22'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-23' size-in-bits='8192' id='type-id-24'>
      <subrange length='1024' type-id='type-id-2' id='type-id-16'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-23' size-in-bits='131072' id='type-id-25'>
      <subrange length='16384' type-id='type-id-2' id='type-id-26'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-23' size-in-bits='16384' id='type-id-27'>
      <subrange length='2048' type-id='type-id-2' id='type-id-18'/>
    </array-type-def>
    <array-type-def dimensions='2' type-id='type-id-23' size-in-bits='16384' id='type-id-28'>
      <subrange length='2' type-id='type-id-2' id='type-id-29'/>
      <subrange length='1024' type-id='type-id-2' id='type-id-16'/>
    </array-type-def>
    <array-type-def dimensions='2' type-id='type-id-23' size-in-bits='32768' id='type-id-30'>
      <subrange length='2' type-id='type-id-2' id='type-id-29'/>
      <subrange length='2048' type-id='type-id-2' id='type-id-18'/>
    </array-type-def>
    <array-type-def dimensions='2' type-id='type-id-23' size-in-bits='4096' id='type-id-31'>
      <subrange length='2' type-id='type-id-2' id='type-id-29'/>
      <subrange length='256' type-id='type-id-2' id='type-id-20'/>
    </array-type-def>
    <array-type-def dimensions='2' type-id='type-id-23' size-in-bits='8192' id='type-id-32'>
      <subrange length='2' type-id='type-id-2' id='type-id-29'/>
      <subrange length='512' type-id='type-id-2' id='type-id-22'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-23' size-in-bits='32768' id='type-id-33'>
      <subrange length='4096' type-id='type-id-2' id='type-id-34'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-23' size-in-bits='65536' id='type-id-35'>
      <subrange length='8192' type-id='type-id-2' id='type-id-36'/>
    </array-type-def>
    <typedef-decl name='__uint16_t' type-id='type-id-37' id='type-id-38'/>
    <typedef-decl name='__uint8_t' type-id='type-id-39' id='type-id-40'/>
    <typedef-decl name='uint16_t' type-id='type-id-38' id='type-id-41'/>
    <typedef-decl name='uint8_t' type-id='type-id-40' id='type-id-42'/>
    <type-decl name='unsigned char' size-in-bits='8' id='type-id-39'/>
    <type-decl name='unsigned short int' size-in-bits='16' id='type-id-37'/>
    <qualified-type-def type-id='type-id-41' const='yes' id='type-id-14'/>
    <qualified-type-def type-id='type-id-42' const='yes' id='type-id-23'/>
    <var-decl name='cm_iq1_s_packed' type-id='type-id-17' visibility='default'/>
    <var-decl name='cm_iq1_s_levels' type-id='type-id-25' visibility='default'/>
    <var-decl name='cm_iq1_s_planes' type-id='type-id-30' visibility='default'/>
    <var-decl name='cm_iq2_xxs_packed' type-id='type-id-19' visibility='default'/>
    <var-decl name='cm_iq2_xxs_levels' type-id='type-id-27' visibility='default'/>
    <var-decl name='cm_iq2_xxs_planes' type-id='type-id-31' visibility='default'/>
    <var-decl name='cm_iq2_xs_packed' type-id='type-id-21' visibility='default'/>
    <var-decl name='cm_iq2_xs_levels' type-id='type-id-33' visibility='default'/>
    <var-decl name='cm_iq2_xs_planes' type-id='type-id-32' visibility='default'/>
    <var-decl name='cm_iq2_s_packed' type-id='type-id-15' visibility='default'/>
    <var-decl name='cm_iq2_s_levels' type-id='type-id-35' visibility='default'/>
    <var-decl name='cm_iq2_s_planes' type-id='type-id-28' visibility='default'/>
    <var-decl name='cm_iq3_xxs_packed' type-id='type-id-19' visibility='default'/>
    <var-decl name='cm_iq3_xxs_levels' type-id='type-id-24' visibility='default'/>
    <var-decl name='cm_iq3_xxs_planes' type-id='type-id-31' visibility='default'/>
    <var-decl name='cm_iq3_s_packed' type-id='type-id-21' visibility='default'/>
    <var-decl name='cm_iq3_s_levels' type-id='type-id-27' visibility='default'/>
    <var-decl name='cm_iq3_s_planes' type-id='type-id-32' visibility='default'/>
  </abi-instr>
  <abi-instr address-size='64' path='../src/layer/call.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='type-id-43'/>
    <array-type-def dimensions='1' type-id='type-id-43' size-in-bits='8' id='type-id-44'>
      <subrange length='1' type-id='type-id-2' id='type-id-45'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-43' size-in-bits='16' id='type-id-46'>
      <subrange length='2' type-id='type-id-2' id='type-id-29'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-43' size-in-bits='56' id='type-id-47'>
      <subrange length='7' type-id='type-id-2' id='type-id-48'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-1' size-in-bits='4096' id='type-id-49'>
      <subrange length='512' type-id='type-id-2' id='type-id-22'/>
    </array-type-def>
    <enum-decl name='cpumoe_activation' id='type-id-50'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_SILU' value='0'/>
      <enumerator name='CPUMOE_GELU' value='1'/>
      <enumerator name='CPUMOE_GELU_TANH' value='2'/>
      <enumerator name='CPUMOE_RELU' value='3'/>
      <enumerator name='CPUMOE_RELU_SQUARED' value='4'/>
      <enumerator name='CPUMOE_SWIGLU_OAI' value='5'/>
      <enumerator name='CPUMOE_SITU' value='6'/>
    </enum-decl>
    <enum-decl name='cpumoe_scoring' id='type-id-51'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_SOFTMAX' value='0'/>
      <enumerator name='CPUMOE_SIGMOID' value='1'/>
      <enumerator name='CPUMOE_SQRT_SOFTPLUS' value='2'/>
      <enumerator name='CPUMOE_SPARSEMIXER' value='3'/>
    </enum-decl>
    <enum-decl name='cpumoe_status' id='type-id-52'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_OK' value='0'/>
      <enumerator name='CPUMOE_BAD_ARGUMENT' value='1'/>
      <enumerator name='CPUMOE_UNSUPPORTED' value='2'/>
      <enumerator name='CPUMOE_BAD_FILE' value='3'/>
      <enumerator name='CPUMOE_OUT_OF_MEMORY' value='4'/>
      <enumerator name='CPUMOE_SYSTEM_ERROR' value='5'/>
      <enumerator name='CPUMOE_NOT_FOUND' value='6'/>
      <enumerator name='CPUMOE_CANCELLED' value='7'/>
    </enum-decl>
    <type-decl name='float' size-in-bits='32' id='type-id-53'/>
    <type-decl name='int' size-in-bits='32' id='type-id-54'/>
    <class-decl name='cpumoe_batch' size-in-bits='832' is-struct='yes' visibility='default' id='type-id-55'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tokens' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='input' type-id='type-id-56' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='input_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='output' type-id='type-id-56' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='output_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='input_format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='output_format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='slots' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='ids' type-id='type-id-57' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='ids_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='weights' type-id='type-id-58' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='weights_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='output_per_slot' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='776'>
        <var-decl name='reserved' type-id='type-id-47' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_error' size-in-bits='4096' is-struct='yes' visibility='default' id='type-id-59'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='message' type-id='type-id-49' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_layer' size-in-bits='2560' is-struct='yes' visibility='default' id='type-id-60'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='experts' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='gate' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='up' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='down' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='activation' type-id='type-id-62' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='clamp' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='shared_gate' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='shared_up' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='shared_down' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='shared_router' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='shared_clamp' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='scoring' type-id='type-id-63' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='router' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='top_k' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='selection_bias' type-id='type-id-58' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='groups' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='top_groups' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='route_scale' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1056'>
        <var-decl name='renormalize' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1064'>
        <var-decl name='weight_inputs' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1072'>
        <var-decl name='read_ahead' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1080'>
        <var-decl name='interleaved' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='first_expert' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='held_experts' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='gate_cap' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1248'>
        <var-decl name='up_cap' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='logit_cap' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1312'>
        <var-decl name='swiglu_alpha' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='sparsemixer_epsilon' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1376'>
        <var-decl name='clamp_after' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1384'>
        <var-decl name='bias_on_logits' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1392'>
        <var-decl name='group_by_best' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1400'>
        <var-decl name='reserved' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='route_scales' type-id='type-id-58' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='identity_experts' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='to_latent' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='from_latent' type-id='type-id-61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='router_norm' type-id='type-id-64' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1792'>
        <var-decl name='routed_input_norm' type-id='type-id-64' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1920'>
        <var-decl name='expert_norm' type-id='type-id-64' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2048'>
        <var-decl name='routed_output_norm' type-id='type-id-64' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='shared_input_norm' type-id='type-id-64' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2304'>
        <var-decl name='shared_output_norm' type-id='type-id-64' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2432'>
        <var-decl name='output_norm' type-id='type-id-64' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_matrix' size-in-bits='1472' is-struct='yes' visibility='default' id='type-id-65'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rows' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='columns' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='bias_format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='data' type-id='type-id-56' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='row_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='expert_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='expert_data' type-id='type-id-66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='bias' type-id='type-id-56' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='bias_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='scale' type-id='type-id-58' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='group_scales' type-id='type-id-67' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='group_zeros' type-id='type-id-67' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='group_columns' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='group_rows' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='group_scale_format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1376'>
        <var-decl name='zeros_less_one' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1384'>
        <var-decl name='transposed' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1392'>
        <var-decl name='' type-id='type-id-68' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='column_order' type-id='type-id-69' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_norm' size-in-bits='128' is-struct='yes' visibility='default' id='type-id-70'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='weight' type-id='type-id-58' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='epsilon' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='weight_first' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='104'>
        <var-decl name='per_expert' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='112'>
        <var-decl name='reserved' type-id='type-id-46' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_plane' size-in-bits='256' is-struct='yes' visibility='default' id='type-id-71'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='type-id-56' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='row_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='expert_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='expert_data' type-id='type-id-66' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='type-id-54' id='type-id-72'/>
    <typedef-decl name='__uint32_t' type-id='type-id-73' id='type-id-74'/>
    <typedef-decl name='cpumoe_activation' type-id='type-id-50' id='type-id-62'/>
    <typedef-decl name='cpumoe_batch' type-id='type-id-55' id='type-id-75'/>
    <typedef-decl name='cpumoe_error' type-id='type-id-59' id='type-id-76'/>
    <typedef-decl name='cpumoe_layer' type-id='type-id-60' id='type-id-77'/>
    <typedef-decl name='cpumoe_matrix' type-id='type-id-65' id='type-id-78'/>
    <typedef-decl name='cpumoe_norm' type-id='type-id-70' id='type-id-64'/>
    <typedef-decl name='cpumoe_plane' type-id='type-id-71' id='type-id-67'/>
    <typedef-decl name='cpumoe_scoring' type-id='type-id-51' id='type-id-63'/>
    <typedef-decl name='cpumoe_status' type-id='type-id-52' id='type-id-79'/>
    <typedef-decl name='cpumoe_workspace' type-id='type-id-80' id='type-id-81'/>
    <typedef-decl name='int32_t' type-id='type-id-72' id='type-id-82'/>
    <typedef-decl name='uint32_t' type-id='type-id-74' id='type-id-83'/>
    <union-decl name='__anonymous_union__' size-in-bits='16' is-anonymous='yes' visibility='default' id='type-id-68'>
      <data-member access='public'>
        <var-decl name='reserved' type-id='type-id-46' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='zeros_borrow' type-id='type-id-43' visibility='default'/>
      </data-member>
    </union-decl>
    <type-decl name='unsigned int' size-in-bits='32' id='type-id-73'/>
    <qualified-type-def type-id='type-id-75' const='yes' id='type-id-84'/>
    <pointer-type-def type-id='type-id-84' size-in-bits='64' id='type-id-85'/>
    <qualified-type-def type-id='type-id-77' const='yes' id='type-id-86'/>
    <pointer-type-def type-id='type-id-86' size-in-bits='64' id='type-id-87'/>
    <qualified-type-def type-id='type-id-78' const='yes' id='type-id-88'/>
    <pointer-type-def type-id='type-id-88' size-in-bits='64' id='type-id-61'/>
    <qualified-type-def type-id='type-id-53' const='yes' id='type-id-89'/>
    <pointer-type-def type-id='type-id-89' size-in-bits='64' id='type-id-58'/>
    <qualified-type-def type-id='type-id-82' const='yes' id='type-id-90'/>
    <pointer-type-def type-id='type-id-90' size-in-bits='64' id='type-id-57'/>
    <qualified-type-def type-id='type-id-83' const='yes' id='type-id-91'/>
    <pointer-type-def type-id='type-id-91' size-in-bits='64' id='type-id-69'/>
    <pointer-type-def type-id='type-id-76' size-in-bits='64' id='type-id-92'/>
    <pointer-type-def type-id='type-id-81' size-in-bits='64' id='type-id-93'/>
    <pointer-type-def type-id='type-id-94' size-in-bits='64' id='type-id-56'/>
    <qualified-type-def type-id='type-id-56' const='yes' id='type-id-95'/>
    <pointer-type-def type-id='type-id-95' size-in-bits='64' id='type-id-66'/>
    <type-decl name='void' id='type-id-94'/>
    <function-decl name='cpumoe_forward' mangled-name='cpumoe_forward' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_forward'>
      <parameter type-id='type-id-93' name='workspace'/>
      <parameter type-id='type-id-87' name='layer'/>
      <parameter type-id='type-id-85' name='batch'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_submit' mangled-name='cpumoe_submit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_submit'>
      <parameter type-id='type-id-93' name='workspace'/>
      <parameter type-id='type-id-87' name='layer'/>
      <parameter type-id='type-id-85' name='batch'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_wait' mangled-name='cpumoe_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_wait'>
      <parameter type-id='type-id-93' name='workspace'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <class-decl name='cpumoe_workspace' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-80'/>
  </abi-instr>
  <abi-instr address-size='64' path='../src/layer/products.c' language='LANG_C11'>
    <typedef-decl name='cpumoe_context' type-id='type-id-96' id='type-id-97'/>
    <qualified-type-def type-id='type-id-85' const='yes' id='type-id-98'/>
    <pointer-type-def type-id='type-id-98' size-in-bits='64' id='type-id-99'/>
    <qualified-type-def type-id='type-id-97' const='yes' id='type-id-100'/>
    <pointer-type-def type-id='type-id-100' size-in-bits='64' id='type-id-101'/>
    <qualified-type-def type-id='type-id-61' const='yes' id='type-id-102'/>
    <pointer-type-def type-id='type-id-102' size-in-bits='64' id='type-id-103'/>
    <function-decl name='cpumoe_linears' mangled-name='cpumoe_linears' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_linears'>
      <parameter type-id='type-id-93' name='workspace'/>
      <parameter type-id='type-id-3' name='count'/>
      <parameter type-id='type-id-103' name='matrices'/>
      <parameter type-id='type-id-99' name='batches'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_linear' mangled-name='cpumoe_linear' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_linear'>
      <parameter type-id='type-id-93' name='workspace'/>
      <parameter type-id='type-id-61' name='weights'/>
      <parameter type-id='type-id-85' name='batch'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_expert_product' mangled-name='cpumoe_expert_product' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_expert_product'>
      <parameter type-id='type-id-93' name='workspace'/>
      <parameter type-id='type-id-61' name='weights'/>
      <parameter type-id='type-id-3' name='experts'/>
      <parameter type-id='type-id-85' name='given'/>
      <parameter type-id='type-id-43' name='input_per_slot'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_linear_preferred' mangled-name='cpumoe_linear_preferred' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_linear_preferred'>
      <parameter type-id='type-id-101' name='context'/>
      <parameter type-id='type-id-61' name='weights'/>
      <parameter type-id='type-id-3' name='tokens'/>
      <parameter type-id='type-id-6' name='reason'/>
      <return type-id='type-id-43'/>
    </function-decl>
    <function-decl name='cpumoe_quantize_q8_k' mangled-name='cpumoe_quantize_q8_k' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_quantize_q8_k'>
      <parameter type-id='type-id-101' name='context'/>
      <parameter type-id='type-id-58' name='values'/>
      <parameter type-id='type-id-3' name='count'/>
      <parameter type-id='type-id-56' name='blocks'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <class-decl name='cpumoe_context' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-96'/>
  </abi-instr>
  <abi-instr address-size='64' path='../src/layer/router.c' language='LANG_C11'>
    <pointer-type-def type-id='type-id-53' size-in-bits='64' id='type-id-104'/>
    <pointer-type-def type-id='type-id-82' size-in-bits='64' id='type-id-105'/>
    <function-decl name='cpumoe_route' mangled-name='cpumoe_route' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_route'>
      <parameter type-id='type-id-93' name='workspace'/>
      <parameter type-id='type-id-87' name='given_layer'/>
      <parameter type-id='type-id-85' name='given_batch'/>
      <parameter type-id='type-id-105' name='ids'/>
      <parameter type-id='type-id-104' name='weights'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='../src/model/checkpoint_architectures.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='type-id-106' id='type-id-107'>
      <subrange length='55' type-id='type-id-2' id='type-id-108'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-106' size-in-bits='infinite' id='type-id-109'>
      <subrange length='infinite' id='type-id-110'/>
    </array-type-def>
    <typedef-decl name='architecture' type-id='type-id-111' id='type-id-112'/>
    <qualified-type-def type-id='type-id-112' const='yes' id='type-id-106'/>
    <class-decl name='architecture' is-struct='yes' naming-typedef-id='type-id-112' visibility='default' is-declaration-only='yes' id='type-id-111'/>
    <var-decl name='cm_checkpoint_architectures' type-id='type-id-109' visibility='default'/>
  </abi-instr>
  <abi-instr address-size='64' path='../src/model/gguf_architectures.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='type-id-106' id='type-id-113'>
      <subrange length='34' type-id='type-id-2' id='type-id-114'/>
    </array-type-def>
    <var-decl name='cm_gguf_architectures' type-id='type-id-109' visibility='default'/>
  </abi-instr>
  <abi-instr address-size='64' path='../src/model/model.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='type-id-43' size-in-bits='40' id='type-id-115'>
      <subrange length='5' type-id='type-id-2' id='type-id-116'/>
    </array-type-def>
    <enum-decl name='cpumoe_log_level' id='type-id-117'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_LOG_WARNING' value='0'/>
      <enumerator name='CPUMOE_LOG_INFO' value='1'/>
      <enumerator name='CPUMOE_LOG_DEBUG' value='2'/>
    </enum-decl>
    <class-decl name='cpumoe_model_info' size-in-bits='320' is-struct='yes' visibility='default' id='type-id-118'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='architecture' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='layers' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='files' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='file_bytes' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='path' type-id='type-id-5' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_model_options' size-in-bits='384' is-struct='yes' visibility='default' id='type-id-119'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='log' type-id='type-id-120' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='log_user' type-id='type-id-56' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='first_expert' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='held_experts' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='huge_pages' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='328'>
        <var-decl name='numa' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='336'>
        <var-decl name='read_ahead' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='344'>
        <var-decl name='reserved' type-id='type-id-115' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='cpumoe_log_level' type-id='type-id-117' id='type-id-121'/>
    <typedef-decl name='cpumoe_model' type-id='type-id-122' id='type-id-123'/>
    <typedef-decl name='cpumoe_model_info' type-id='type-id-118' id='type-id-124'/>
    <typedef-decl name='cpumoe_model_options' type-id='type-id-119' id='type-id-125'/>
    <pointer-type-def type-id='type-id-87' size-in-bits='64' id='type-id-126'/>
    <pointer-type-def type-id='type-id-61' size-in-bits='64' id='type-id-127'/>
    <qualified-type-def type-id='type-id-123' const='yes' id='type-id-128'/>
    <pointer-type-def type-id='type-id-128' size-in-bits='64' id='type-id-129'/>
    <qualified-type-def type-id='type-id-124' const='yes' id='type-id-130'/>
    <pointer-type-def type-id='type-id-130' size-in-bits='64' id='type-id-131'/>
    <qualified-type-def type-id='type-id-125' const='yes' id='type-id-132'/>
    <pointer-type-def type-id='type-id-132' size-in-bits='64' id='type-id-133'/>
    <pointer-type-def type-id='type-id-123' size-in-bits='64' id='type-id-134'/>
    <pointer-type-def type-id='type-id-134' size-in-bits='64' id='type-id-135'/>
    <pointer-type-def type-id='type-id-136' size-in-bits='64' id='type-id-120'/>
    <function-decl name='cpumoe_model_open' mangled-name='cpumoe_model_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_open'>
      <parameter type-id='type-id-5' name='path'/>
      <parameter type-id='type-id-133' name='options'/>
      <parameter type-id='type-id-135' name='model'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_model_close' mangled-name='cpumoe_model_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_close'>
      <parameter type-id='type-id-134' name='model'/>
      <return type-id='type-id-94'/>
    </function-decl>
    <function-decl name='cpumoe_model_describe' mangled-name='cpumoe_model_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_describe'>
      <parameter type-id='type-id-129' name='model'/>
      <return type-id='type-id-131'/>
    </function-decl>
    <function-decl name='cpumoe_model_layer_sized' mangled-name='cpumoe_model_layer_sized' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_layer_sized'>
      <parameter type-id='type-id-129' name='model'/>
      <parameter type-id='type-id-3' name='index'/>
      <parameter type-id='type-id-3' name='size'/>
      <parameter type-id='type-id-126' name='layer'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_model_layer' mangled-name='cpumoe_model_layer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_layer'>
      <parameter type-id='type-id-129' name='model'/>
      <parameter type-id='type-id-3' name='index'/>
      <parameter type-id='type-id-126' name='layer'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_model_matrix' mangled-name='cpumoe_model_matrix' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_matrix'>
      <parameter type-id='type-id-134' name='model'/>
      <parameter type-id='type-id-5' name='name'/>
      <parameter type-id='type-id-127' name='matrix'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_model_matrix_name' mangled-name='cpumoe_model_matrix_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_matrix_name'>
      <parameter type-id='type-id-129' name='model'/>
      <parameter type-id='type-id-3' name='index'/>
      <return type-id='type-id-5'/>
    </function-decl>
    <class-decl name='cpumoe_model' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-122'/>
    <function-type size-in-bits='64' id='type-id-136'>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-121'/>
      <parameter type-id='type-id-5'/>
      <return type-id='type-id-94'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='../src/runtime/context.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='type-id-43' size-in-bits='48' id='type-id-137'>
      <subrange length='6' type-id='type-id-2' id='type-id-138'/>
    </array-type-def>
    <type-decl name='double' size-in-bits='64' id='type-id-139'/>
    <class-decl name='cpumoe_context_info' size-in-bits='512' is-struct='yes' visibility='default' id='type-id-140'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='isa' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='isa_reason' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='cpu' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='features' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='threads' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='threads_reason' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='cache_bytes' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='cpu_quota' type-id='type-id-139' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_options' size-in-bits='704' is-struct='yes' visibility='default' id='type-id-141'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='isa' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='threads' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='parallel_for' type-id='type-id-142' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='parallel_for_user' type-id='type-id-56' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='log' type-id='type-id-120' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='log_user' type-id='type-id-56' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='linear_limit' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='amx' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='520'>
        <var-decl name='scalar_quantizers' type-id='type-id-43' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='528'>
        <var-decl name='reserved' type-id='type-id-137' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='cancelled' type-id='type-id-143' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='cancelled_user' type-id='type-id-56' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='cpumoe_context_info' type-id='type-id-140' id='type-id-144'/>
    <typedef-decl name='cpumoe_options' type-id='type-id-141' id='type-id-145'/>
    <typedef-decl name='cpumoe_parallel_for' type-id='type-id-146' id='type-id-142'/>
    <pointer-type-def type-id='type-id-147' size-in-bits='64' id='type-id-143'/>
    <qualified-type-def type-id='type-id-144' const='yes' id='type-id-148'/>
    <pointer-type-def type-id='type-id-148' size-in-bits='64' id='type-id-149'/>
    <qualified-type-def type-id='type-id-145' const='yes' id='type-id-150'/>
    <pointer-type-def type-id='type-id-150' size-in-bits='64' id='type-id-151'/>
    <pointer-type-def type-id='type-id-97' size-in-bits='64' id='type-id-152'/>
    <pointer-type-def type-id='type-id-152' size-in-bits='64' id='type-id-153'/>
    <pointer-type-def type-id='type-id-154' size-in-bits='64' id='type-id-155'/>
    <pointer-type-def type-id='type-id-156' size-in-bits='64' id='type-id-146'/>
    <function-decl name='cpumoe_version' mangled-name='cpumoe_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_version'>
      <return type-id='type-id-5'/>
    </function-decl>
    <function-decl name='cpumoe_context_create' mangled-name='cpumoe_context_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_context_create'>
      <parameter type-id='type-id-151' name='options'/>
      <parameter type-id='type-id-153' name='context'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_context_destroy' mangled-name='cpumoe_context_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_context_destroy'>
      <parameter type-id='type-id-152' name='context'/>
      <return type-id='type-id-94'/>
    </function-decl>
    <function-decl name='cpumoe_context_describe' mangled-name='cpumoe_context_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_context_describe'>
      <parameter type-id='type-id-101' name='context'/>
      <return type-id='type-id-149'/>
    </function-decl>
    <function-type size-in-bits='64' id='type-id-147'>
      <parameter type-id='type-id-56'/>
      <return type-id='type-id-43'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-154'>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-3'/>
      <return type-id='type-id-94'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-156'>
      <parameter type-id='type-id-56'/>
      <parameter type-id='type-id-3'/>
      <parameter type-id='type-id-155'/>
      <parameter type-id='type-id-56'/>
      <return type-id='type-id-94'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='../src/runtime/limits.c' language='LANG_C11'>
    <enum-decl name='cpumoe_limit' id='type-id-157'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_LIMIT_READ' value='0'/>
      <enumerator name='CPUMOE_LIMIT_INT8' value='1'/>
      <enumerator name='CPUMOE_LIMIT_F32' value='2'/>
      <enumerator name='CPUMOE_LIMIT_BF16' value='3'/>
    </enum-decl>
    <typedef-decl name='cpumoe_limit' type-id='type-id-157' id='type-id-158'/>
    <pointer-type-def type-id='type-id-139' size-in-bits='64' id='type-id-159'/>
    <function-decl name='cpumoe_measure' mangled-name='cpumoe_measure' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_measure'>
      <parameter type-id='type-id-93' name='workspace'/>
      <parameter type-id='type-id-158' name='limit'/>
      <parameter type-id='type-id-56' name='memory'/>
      <parameter type-id='type-id-3' name='bytes'/>
      <parameter type-id='type-id-159' name='per_second'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='../src/runtime/workspace.c' language='LANG_C11'>
    <class-decl name='cpumoe_workspace_info' size-in-bits='128' is-struct='yes' visibility='default' id='type-id-160'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='bytes' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='kernel' type-id='type-id-5' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='cpumoe_workspace_info' type-id='type-id-160' id='type-id-161'/>
    <qualified-type-def type-id='type-id-161' const='yes' id='type-id-162'/>
    <pointer-type-def type-id='type-id-162' size-in-bits='64' id='type-id-163'/>
    <pointer-type-def type-id='type-id-93' size-in-bits='64' id='type-id-164'/>
    <function-decl name='cpumoe_workspace_create' mangled-name='cpumoe_workspace_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_workspace_create'>
      <parameter type-id='type-id-152' name='context'/>
      <parameter type-id='type-id-164' name='workspace'/>
      <parameter type-id='type-id-92' name='error'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_workspace_destroy' mangled-name='cpumoe_workspace_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_workspace_destroy'>
      <parameter type-id='type-id-93' name='workspace'/>
      <return type-id='type-id-94'/>
    </function-decl>
    <function-decl name='cpumoe_workspace_describe' mangled-name='cpumoe_workspace_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_workspace_describe'>
      <parameter type-id='type-id-93' name='workspace'/>
      <return type-id='type-id-163'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
